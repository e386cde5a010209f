void *memcpy(void*,const void*,unsigned),*memmove(void*,const void*,unsigned),*memset(void*,int,unsigned);
#ifdef RUST
#define memcpy __aeabi_memcpy
#define memmove __aeabi_memmove
void memcpy(void*,const void*,unsigned),memmove(void*,const void*,unsigned),__aeabi_memset(void*,unsigned,int);
#define memset(a,b,c) __aeabi_memset(a,c,b)
#endif
_Alignas(8) char b[1024];
int main(void){ memcpy(b,b+512,16); memcpy(b,b+512,256); memcpy(b,b+513,256); memmove(b+8,b,256); memmove(b+9,b,256); memset(b,1,16); memset(b,1,256); return 0;}