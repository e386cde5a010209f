// A user interface with virtual calls, a second base class, and objects that constructors set up.
#include "board.h"
#include <stdint.h>
#include <stdio.h>

struct Display {
  virtual void row(int y, const uint8_t *pixels, int width) = 0;
  virtual void flush() {}
};

struct Listener {
  virtual void pressed(int key) = 0;
};

struct Widget {
  virtual int height() const { return 1; }
  virtual void draw(Display &display, int y) = 0;
};

static volatile uint8_t port;

struct Oled : Display {
  void row(int y, const uint8_t *pixels, int width) override {
    for (int x = 0; x < width; x++) port = pixels[x];
    interrupt();
  }
};

struct Lcd : Display {
  void row(int y, const uint8_t *pixels, int width) override {
    volatile uint16_t colours[160];
    for (int x = 0; x < 160; x++) colours[x] = x < width ? pixels[x] * 257 : 0;
    interrupt();
    port = colours[y];
  }
  void flush() override { port = 0x2c; }
};

struct Label : Widget, Listener {
  int value = port;
  void draw(Display &display, int y) override {
    char text[24];
    int length = snprintf(text, sizeof text, "value %4d", value);
    display.row(y, reinterpret_cast<uint8_t *>(text), length);
  }
  void pressed(int key) override { value += key; }
};

struct Chart : Widget, Listener {
  int scale = port + 1;
  int height() const override { return 4; }
  void draw(Display &display, int y) override {
    uint8_t pixels[4][128];
    for (int line = 0; line < 4; line++) {
      for (int x = 0; x < 128; x++) pixels[line][x] = x * scale > line;
      display.row(y + line, pixels[line], 128);
    }
  }
  void pressed(int key) override {
    volatile int steps[12];
    for (auto &step : steps) step = key;
    scale = steps[3];
  }
};

static Oled oled;
static Lcd lcd;
static Label label;
static Chart chart;
Display *displays[] = {&oled, &lcd};
Widget *widgets[] = {&label, &chart};
static Listener *volatile focus;
static volatile int shown = 2;

void on_interrupt() {
  if (Listener *listener = focus) listener->pressed(2);
}

__attribute__((noinline)) static void redraw(Display &display) {
  int y = 0;
  for (int i = 0; i < shown; i++) {
    widgets[i]->draw(display, y);
    y += widgets[i]->height();
  }
  display.flush();
}

extern "C" __attribute__((used)) void __cxa_pure_virtual() {
  for (;;) {}
}

int main() {
  paint();
  Listener *const order[] = {&label, &chart};
  for (Listener *listener : order) {
    focus = listener;
    for (Display *display : displays) redraw(*display);
  }
  finish();
}
