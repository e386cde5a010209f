/* The start of the default layout for Arm. */
ENTRY(_start)
SECTIONS
{
  PROVIDE(__executable_start = SEGMENT_START("text-segment", 0x8000));
  . = SEGMENT_START("text-segment", 0x8000);
}
PROVIDE(_stack = 0x80000);
