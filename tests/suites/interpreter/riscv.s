// Runs each sequence on a state that it reads from the file `before`, and appends what is left of it to `after`.
    .option norelax
    .text
.if WORD == 8
    .macro L to, from; ld \to, \from; .endm
    .macro S from, to; sd \from, \to; .endm
.else
    .macro L to, from; lw \to, \from; .endm
    .macro S from, to; sw \from, \to; .endm
.endif

// A sequence takes its registers from the stack, and leaves them there.
.macro each access
    .irp n, 1,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \access x\n, \n*WORD(sp)
    .endr
.endm
.macro begin
    each L
    addi sp, sp, 64*WORD
.endm
.macro end
    addi sp, sp, -64*WORD
    each S
.endm
.macro semihost number, block
    li a0, \number
    lla a1, \block
    .balign 16
    .option push
    .option norvc
    slli zero, zero, 0x1f; ebreak; srai zero, zero, 7
    .option pop
.endm

    .global _start
_start:
    semihost 1, opening_before
    semihost 1, opening_after
    j 3f
// QEMU numbers the open files from 1.
write_state:
    semihost 5, writing
    ret
read_state:
    semihost 6, reading
    li sp, STATE + STACK
    lla t0, fault
    csrw mtvec, t0
    ret
finish:
    semihost 0x20, success
    .balign 4
fault:
    semihost 0x20, failure
    .balign 8
opening_before: .dc.a before, 1, 6
opening_after: .dc.a after, 5, 5
reading: .dc.a 1, STATE, SIZE
writing: .dc.a 2, STATE, SIZE
success: .dc.a 0x20026, 0
failure: .dc.a 0x20026, 1
before: .asciz "before"
after: .asciz "after"
    .balign 4
3:
