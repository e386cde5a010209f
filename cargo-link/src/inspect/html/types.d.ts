type Memory = "flash" | "ram";

/** A section's place in a region. */
interface Stay { region: number; offset: number; address: string }
interface Region {
  name: string;
  origin: string;
  length: number;
  used: number;
  free: number;
  excess: number;
  kind: Memory;
  /** Whether it only spans some sections, so that its length is not known. */
  isImplied: boolean;
}
interface Section { name: string; size: number; kind: string; isFiller: boolean; run: Stay | null; load: Stay | null }
interface Owner { name: string; flash: number; ram: number; approximate: number; version?: string }

/** What `document.rs` and `cell.rs` write. */
interface Cell {
  text: string;
  isName: boolean;
  isNumber: boolean;
  link: { symbol?: number; owner?: number; section?: number } | null;
}
interface Block { heading?: Cell; line?: Cell[]; table?: Cell[][] }

/** What `data.rs` and `mod.rs` write into the page. */
interface Data {
  image: string;
  summary: string;
  regions: Region[];
  sections: Section[];
  stack: { run: Stay; size: number; depth: number; isLowerBound: boolean } | null;
  owners: Owner[];
  /** The last two are what would go with the part. */
  parts: [section: number, owner: number, isRoot: boolean, isGuess: boolean, flash: number, ram: number][];
  items: [name: string, address: string, size: number, part: number, share: number, original: number][];
  edges: [from: number, to: number, relocation: number][];
  relocations: string[];
  sources: [owner: string, file: string, name: string, flash: number][];
  /** The documents, by the id of the element that shows each. */
  cards: Record<string, Block[]>;
}

/** A symbol, or the bytes of a part that no symbol covers. */
interface Item {
  name: string;
  address: string;
  size: number;
  part: number;
  /** Its bytes that no other item counts. An alias repeats those of its original. */
  share: number;
  original: number;
  owner: Owner;
  section: Section;
  /** What a search looks through. */
  text: string;
}

/** A node of the treemap: a memory, an owner, a module, a file or a function. */
interface Tile { name: string; size: number; hue: number; children: Tile[]; item?: Item; isFunction?: boolean }
interface Box { x: number; y: number; width: number; height: number }
