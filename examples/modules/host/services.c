/* The part of the host that is written in C, and its exports. */
#include "firmld.h"

unsigned host_calls;

void host_abort(void) { __builtin_trap(); }

FIRMLD_EXPORTS(c_exports, FIRMLD_EXPORT(host_calls), FIRMLD_EXPORT(host_abort));
