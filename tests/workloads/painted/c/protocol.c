// A queue of events that are copied as bytes, a state machine in a table, bsearch, and a log through vsnprintf.
#include "board.h"
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct event {
  void (*handle)(const struct event *);
  uint8_t code;
};

static uint8_t queue[8 * sizeof(struct event)];
static volatile unsigned head, tail, received;

__attribute__((noinline)) static void post(struct event event) {
  for (size_t i = 0; i < sizeof event; i++) queue[head++ % sizeof queue] = ((uint8_t *)&event)[i];
}

__attribute__((noinline)) static int take(struct event *event) {
  if (head == tail) return 0;
  for (size_t i = 0; i < sizeof *event; i++) ((uint8_t *)event)[i] = queue[tail++ % sizeof queue];
  return 1;
}

static void to_uart(const char *line) {
  volatile char frame[520];
  for (size_t i = 0; i < sizeof frame; i++) frame[i] = line[i % 4];
  interrupt();
}

static void to_nowhere(const char *line) { received = *line; }
static void (*volatile sink)(const char *) = to_nowhere;

static void log_line(const char *format, ...) {
  char line[80];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  sink(line);
}

enum state { CLOSED, OPEN };
static enum state state;

static enum state greet(uint8_t code) { return log_line("hello %u", code), OPEN; }
static enum state ignore(uint8_t code) { return CLOSED; }
static enum state hang_up(uint8_t code) { return log_line("%s", "goodbye"), CLOSED; }

static enum state store(uint8_t code) {
  volatile uint8_t record[300];
  for (size_t i = 0; i < sizeof record; i++) record[i] = code;
  log_line("stored %#x", record[7]);
  return OPEN;
}

static const struct row {
  uint8_t code;
  enum state (*actions[2])(uint8_t);
} rows[] = {{1, {greet, hang_up}}, {4, {ignore, store}}, {9, {ignore, hang_up}}};

static int by_code(const void *code, const void *row) { return *(const uint8_t *)code - ((const struct row *)row)->code; }

static void on_packet(const struct event *event) {
  const struct row *row = bsearch(&event->code, rows, 3, sizeof *rows, by_code);
  if (row) state = row->actions[state](event->code);
}

static void on_connect(const struct event *event) { sink = to_uart; }

void on_interrupt(void) {
  volatile uint8_t fifo[16];
  for (int i = 0; i < 16; i++) fifo[i] = received;
  received = fifo[3];
}

int main(void) {
  paint();
  post((struct event){on_connect});
  for (const char *code = "\4\1\4\5\11"; *code; code++) post((struct event){on_packet, *code});
  for (struct event event; take(&event);) event.handle(&event);
  finish();
}
