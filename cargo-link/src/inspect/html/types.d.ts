type Memory = "flash" | "ram";

/** A section's place in a region. */
interface Stay { region: number; offset: number; address: string }
interface Region { name: string; origin: string; length: number; used: number; filler: number; kind: Memory }
interface Section { name: string; size: number; kind: string; run: Stay | null; load: Stay | null }
interface Owner { name: string; flash: number; ram: number; approximate: number; version?: string }

/** What `mod.rs` writes into the page. */
interface Data {
  image: string;
  target: string;
  regions: Region[];
  sections: Section[];
  owners: Owner[];
  parts: [section: number, owner: number, isRoot: boolean, isGuess: boolean][];
  items: [name: string, address: string, size: number, part: number][];
  edges: [from: number, to: number, relocation: number][];
  relocations: string[];
  vectors: { index: number; name: string; address: string; handler: number | null }[];
  logs: { owner: string; level: string; count: number }[];
  savings: { technique: string; bytes: number }[];
}

/** A symbol, or a part that has none. */
interface Item {
  name: string;
  address: string;
  size: number;
  part: number;
  owner: Owner;
  section: Section;
  /** What a search looks through. */
  text: string;
}

/** A node of the treemap: a memory, an owner, a module or an item. */
interface Tile { name: string; size: number; hue: number; children: Tile[]; item?: Item }
interface Box { x: number; y: number; width: number; height: number }
