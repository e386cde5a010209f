// One function that calls itself through data, as often as the list is long.
struct layer { void (*write)(struct layer *); struct layer *below; } layers[3];
volatile int sink;

static void pass_down(struct layer *self) {
  if (self->below) self->below->write(self->below);
  sink = 1;
}

__attribute__((noipa)) void stack_up(struct layer *self, struct layer *below) { *self = (struct layer){pass_down, below}; }

void work(void) {
  stack_up(&layers[0], 0);
  stack_up(&layers[1], &layers[0]);
  stack_up(&layers[2], &layers[1]);
  layers[2].write(&layers[2]);
}
