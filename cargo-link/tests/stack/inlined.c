// What LTO leaves of creating a task: the creator is gone, and the kernel's next step is called or inlined, as STEP says.
#define KEPT __attribute__((noipa))
typedef void entry(void *);
struct task { entry *volatile start, *volatile code; } tasks[2];
volatile int sink;

KEPT void blink(void *argument) { for (;;) sink = 1; }

#ifdef ZEPHYR
KEPT void z_thread_entry(void *argument) { sink = 2; }
static inline __attribute__((STEP)) void arch_new_thread(struct task *task) { task->start = z_thread_entry; }
KEPT void start(void) { tasks[0].code = blink, arch_new_thread(tasks); }
void work(void) { start(); }
#else
struct task *volatile pxCurrentTCB;
KEPT void vTaskSwitchContext(void) { pxCurrentTCB = &tasks[sink]; }
static inline __attribute__((STEP)) void prvAddNewTaskToReadyList(struct task *task) {
  if (!pxCurrentTCB) pxCurrentTCB = task;
}
KEPT void start(void) { tasks[0].code = blink, prvAddNewTaskToReadyList(tasks); }
void work(void) { start(), vTaskSwitchContext(); }
#endif
