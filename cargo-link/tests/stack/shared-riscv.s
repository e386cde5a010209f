# What optimising for size makes: a branch into another function's epilogue, and outlined code.
.macro function name; .section .text.\name; .global \name; .type \name, @function; \name:; .endm

function work
  addi sp, sp, -208
  sw ra, 0(sp)
  jal t0, __outlined_0
  jal __outlined_1
  j 1f
function other
  addi sp, sp, -208
  sw ra, 0(sp)
1:lw ra, 0(sp)
  addi sp, sp, 208
  jal t0, __outlined_2
function __outlined_0
  li a0, 1
  jr t0
function __outlined_1
  li a0, 2
  j inner
function __outlined_2
  li a0, 3
  j tail
function inner
  addi sp, sp, -16
  addi sp, sp, 16
  ret
function tail
  addi sp, sp, -400
  sw ra, 0(sp)
  call interrupt
  lw ra, 0(sp)
  addi sp, sp, 400
  ret
