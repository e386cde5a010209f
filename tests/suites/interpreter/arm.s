// Runs each sequence on a state that it reads from the file `before`, and appends what is left of it to `after`.
    .syntax unified
    .thumb
    .text
    .word STATE, _start + 1
    .rept 14
    .word fault + 1
    .endr

// A sequence takes its registers and flags from the stack, and leaves them there.
.macro begin
    pop {r0-r6}
    msr apsr_nzcvq, r0
    mov r8, r1; mov r9, r2; mov r10, r3; mov r11, r4; mov r12, r5; mov lr, r6
    pop {r0-r7}
.endm
.macro end
    push {r0-r7}
    mrs r0, apsr
    mov r1, r8; mov r2, r9; mov r3, r10; mov r4, r11; mov r5, r12; mov r6, lr
    push {r0-r6}
.endm
.macro call function
    bl \function
.endm

// QEMU numbers the open files from 1.
write_state:
    movs r0, #5; adr r1, writing; bkpt 0xab
    bx lr
read_state:
    movs r0, #6; adr r1, reading; bkpt 0xab
    ldr r0, =STATE + STACK
    mov sp, r0
    bx lr
finish:
    movs r0, #0x18; ldr r1, =0x20026; bkpt 0xab
fault:
    movs r0, #0x18; ldr r1, =0x20023; bkpt 0xab
    .ltorg
    .balign 4
opening_before: .word before, 1, 6
opening_after: .word after, 5, 5
reading: .word 1, STATE, SIZE
writing: .word 2, STATE, SIZE
before: .asciz "before"
after: .asciz "after"
    .balign 4
    .global _start
_start:
    movs r0, #1; ldr r1, 1f; bkpt 0xab
    movs r0, #1; ldr r1, 2f; bkpt 0xab
    b 3f
    .balign 4
1:  .word opening_before
2:  .word opening_after
3:
