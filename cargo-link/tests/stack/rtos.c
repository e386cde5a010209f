// Creates tasks through functions with the names and arguments of FreeRTOS's and Zephyr's.
#define KEPT __attribute__((noipa))
typedef void entry(void *);
volatile int sink;

KEPT int xTaskCreate(entry *code, const char *name, unsigned words, void *argument, int priority, void *handle) { return sink; }
KEPT int xTaskCreateStatic(entry *code, const char *name, unsigned words, void *argument, int priority, void *stack, void *task) { return sink; }
KEPT void z_setup_new_thread(void *thread, void *stack, unsigned long bytes, entry *code, void *p1, void *p2, void *p3, int priority, unsigned options, const char *name) { sink = 0; }
KEPT void z_impl_k_thread_create(void *thread, void *stack, unsigned long bytes, entry *code) {
  z_setup_new_thread(thread, stack, bytes, code, 0, 0, 0, 0, 0, 0);
}

#define TASK(name, bytes) KEPT void name(void *argument) { volatile char buffer[bytes]; for (;;) buffer[sink] = 1; }
TASK(blink, 40) TASK(logger, 600) TASK(idle, 8) TASK(radio, 100) TASK(shell, 200) TASK(worker, 16) TASK(late, 24)

KEPT void idle_memory(unsigned *words) { *words = 96; }

struct thread { unsigned long bytes; entry *code; const char *name; };
const struct thread threads[] = {{512, radio, "radio0"}, {768, shell, "shell0"}};

KEPT void start_static_threads(void) {
  const struct thread *end = threads + 2;
  __asm__("" : "+r"(end));
  for (const struct thread *each = threads; each != end; each++)
    z_setup_new_thread(0, 0, each->bytes, each->code, 0, 0, 0, 0, 0, each->name);
}

#ifdef VARIES
KEPT void start_late(void) { xTaskCreate(late, "late", sink, 0, 1, 0); }
#else
KEPT void start_late(void) {}
#endif

void work(void) {
  unsigned words;
  for (int i = 0; i < sink; i++) xTaskCreate(blink, "LED", 64, 0, i, 0);
  if (sink) xTaskCreate(logger, "log", LOG_WORDS, 0, 2, 0);
  idle_memory(&words);
  xTaskCreateStatic(idle, 0, words, 0, 0, 0, 0);
  start_static_threads();
  start_late();
  z_impl_k_thread_create(0, 0, 320, worker);
}
