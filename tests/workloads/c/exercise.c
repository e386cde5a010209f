/* Runs exercise.lua, whose text comes as SCRIPT. */
#define main short_main
#include "lua.c"
#undef main

int main(void) {
#ifdef __ARM_ARCH_6M__
    /* No emulated v6-M board has the memory, so a Cortex-M3 is made to fault on unaligned accesses as v6-M does. */
    *(volatile unsigned *)0xe000ed14 |= 8;
#endif
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    int failed = luaL_loadbuffer(lua, SCRIPT, sizeof SCRIPT - 1, "=exercise") || lua_pcall(lua, 0, 0, 0);
    if (failed) puts(lua_tostring(lua, -1));
    return failed;
}
