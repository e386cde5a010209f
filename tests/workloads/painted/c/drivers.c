// Drivers behind tables of operations, callbacks that are registered at run time, qsort and printf.
#include "board.h"
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device;
typedef void done_fn(struct device *, const uint8_t *bytes, size_t length);

struct operations {
  int (*open)(struct device *);
  int (*read)(struct device *, size_t length);
  void (*close)(struct device *);
};

struct device {
  const char *name;
  const struct operations *operations;
  done_fn *done;
  int is_open;
};

static volatile uint8_t data_register = 11;

static int plain_open(struct device *device) { return device->is_open = 1; }
static void plain_close(struct device *device) { device->is_open = 0; }

static int flash_open(struct device *device) {
  volatile uint8_t parameters[400];
  for (size_t i = 0; i < sizeof parameters; i++) parameters[i] = data_register;
  return device->is_open = parameters[3] != 0;
}

static int uart_read(struct device *device, size_t length) {
  uint8_t fifo[16];
  for (size_t i = 0; i < sizeof fifo; i++) fifo[i] = data_register + i;
  device->done(device, fifo, length < sizeof fifo ? length : sizeof fifo);
  return 0;
}

static int flash_read(struct device *device, size_t length) {
  uint8_t page[256];
  for (size_t i = 0; i < sizeof page; i++) page[i] = data_register * i;
  device->done(device, page, length < sizeof page ? length : sizeof page);
  return 0;
}

static const struct operations uart = {plain_open, uart_read, plain_close};
static const struct operations flash = {flash_open, flash_read, plain_close};
struct device devices[] = {{"uart", &uart}, {"flash", &flash}};

static int by_value(const void *one, const void *other) {
  interrupt();
  return *(const uint16_t *)one - *(const uint16_t *)other;
}

static void print_median(struct device *device, const uint8_t *bytes, size_t length) {
  uint16_t samples[64];
  size_t count = length < 64 ? length : 64;
  for (size_t i = 0; i < count; i++) samples[i] = bytes[i];
  qsort(samples, count, sizeof *samples, by_value);
  printf("%-8s median %5u of %zu\n", device->name, samples[count / 2], count);
}

static void print_text(struct device *device, const uint8_t *bytes, size_t length) {
  char line[48];
  snprintf(line, sizeof line, "%02x %02x", bytes[0], bytes[length - 1]);
  printf("%s: %s\n", device->name, line);
}

static void (*volatile tick_hook)(void);
static volatile unsigned ticks;

static void count_tick(void) {
  volatile unsigned history[8];
  for (int i = 0; i < 8; i++) history[i] = ticks;
  ticks = history[7] + 1;
}

void on_interrupt(void) {
  if (tick_hook) tick_hook();
}

__attribute__((noinline)) void subscribe(struct device *device, done_fn *done) { device->done = done; }

int main(void) {
  paint();
  tick_hook = count_tick;
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int round = 0; round < 4; round++) {
    struct device *device = &devices[(round + data_register) % 2];
    subscribe(device, round < 2 ? print_median : print_text);
    if (device->operations->open(device)) device->operations->read(device, 200);
    device->operations->close(device);
  }
  finish();
}
