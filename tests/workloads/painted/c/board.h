#ifdef __cplusplus
extern "C" {
#endif

// Paints the stack below the caller, and installs the handler.
void paint(void);
// Prints how many bytes of the stack were touched, in hexadecimal, and leaves QEMU.
void finish(void) __attribute__((noreturn));
// Takes an interrupt, whose handler calls on_interrupt().
void interrupt(void);
void on_interrupt(void);

#ifdef __cplusplus
}
#endif
