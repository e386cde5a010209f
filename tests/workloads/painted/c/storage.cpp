// Block devices that wrap each other, delegates, and pointers to member functions.
#include "board.h"
#include <stdint.h>
#include <string.h>

static volatile uint8_t port;

struct Device {
  virtual int write(unsigned block, const uint8_t *bytes) = 0;
  virtual unsigned blocks() const = 0;
};

struct Flash : Device {
  int write(unsigned block, const uint8_t *bytes) override {
    volatile uint8_t command[68];
    for (int i = 0; i < 68; i++) command[i] = bytes[i % 64];
    interrupt();
    return command[block];
  }
  unsigned blocks() const override { return 16; }
};

struct Cipher : Device {
  Device *below;
  int write(unsigned block, const uint8_t *bytes) override {
    uint8_t text[192];
    for (int i = 0; i < 192; i++) text[i] = bytes[i % 64] ^ port;
    return below->write(block, text);
  }
  unsigned blocks() const override { return below->blocks() - 1; }
};

struct Journal : Device {
  Device *below;
  int write(unsigned block, const uint8_t *bytes) override {
    uint8_t entry[128] = {uint8_t(block)};
    memcpy(entry + 64, bytes, 64);
    return below->write(0, entry) + below->write(block, bytes);
  }
  unsigned blocks() const override { return below->blocks() - 2; }
};

struct Delegate {
  void *object;
  void (*call)(void *, int);

  template <class T, void (T::*method)(int)> static Delegate to(T &object) {
    return {&object, [](void *self, int value) { (static_cast<T *>(self)->*method)(value); }};
  }
};

struct Recorder {
  Device *device;
  void sample(int value) { port = value; }
  void save(int value) {
    uint8_t page[256];
    memset(page, value, sizeof page);
    port = device->write(value % device->blocks(), page);
  }
};

struct Watchdog {
  void feed() { port = 0xaa; }
  void check() {
    volatile uint32_t counters[10];
    for (auto &counter : counters) counter = port;
  }
};

static Flash flash;
static Cipher cipher;
static Journal journal;
static Recorder recorder;
static Watchdog watchdog;
static void (Watchdog::*volatile duty)() = &Watchdog::feed;
static Delegate timers[4];
static volatile int timer_count;

void on_interrupt() { (watchdog.*duty)(); }

__attribute__((noinline)) static void every_tick(Delegate delegate) { timers[timer_count++] = delegate; }

extern "C" __attribute__((used)) void __cxa_pure_virtual() {
  for (;;) {}
}

int main() {
  paint();
  cipher.below = &flash;
  journal.below = &cipher;
  recorder.device = &journal;
  duty = &Watchdog::check;
  every_tick(Delegate::to<Recorder, &Recorder::sample>(recorder));
  every_tick(Delegate::to<Recorder, &Recorder::save>(recorder));
  for (int i = 0; i < timer_count; i++) timers[i].call(timers[i].object, i);
  finish();
}
