@ What optimising for size makes: a branch into another function's epilogue, and outlined code.
.syntax unified
.macro function name; .section .text.\name; .global \name; .thumb_func; \name:; .endm

function work
  push {r4, lr}
  sub sp, #200
  bl __outlined_0
  b 1f
function other
  push {r4, lr}
  sub sp, #200
1:add sp, #200
  cmp r0, r0
  itt eq
  popeq {r4, lr}
  beq tail
  pop {r4, pc}
function __outlined_0
  movs r0, #1
  b inner
function inner
  push {r4-r7}
  pop {r4-r7}
  bx lr
function tail
  push {r4, lr}
  ldr r4, =-400
  add sp, r4
  bl interrupt
  add sp, #400
  pop {r4, pc}
  .word 0xb0ffb0ff @ As code, these would take a kilobyte.
