// Goes wrong in the way that its argument names. A test finds a line by the word in its comment.

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void *segv(void *nothing) { return *(void *volatile *)nothing; }  // SEGV
void *overflow(void *above) { char room[999]; return overflow(room) ? above : NULL; }  // OVERFLOW
void *spin(void *unused) { for (;;) {} }  // SPIN
void *idle(void *unused) { for (;;) pause(); }  // IDLE
static void again(int number) { signal(number, SIG_DFL), raise(number); }
static void leave(int number) { _exit(7); }

static volatile int is_crashing;
static void *announce(void *nothing) { return is_crashing = 1, segv(nothing); }
const char *__asan_default_options(void) { return "detect_leaks=0"; }

static void start(void *(*routine)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
}

int main(int count, char **words) {
    void (*null)(void) = NULL;
    const char *how = words[1];
    printf("before\n"), fprintf(stderr, "between\n"), printf("unfinished");
    if (!strcmp(how, "segv")) segv(NULL);
    if (!strcmp(how, "abort")) abort();  // ABORT
    if (!strcmp(how, "null")) null();  // NULL
    if (!strcmp(how, "overflow")) overflow(NULL);
    if (!strcmp(how, "thread")) start(segv), idle(NULL);
    if (!strcmp(how, "thread-overflow")) start(overflow), idle(NULL);
    if (!strcmp(how, "handler")) signal(SIGSEGV, again), segv(NULL);
    if (!strcmp(how, "handled")) signal(SIGSEGV, leave), segv(NULL);
    if (!strcmp(how, "plugin")) ((void *(*)(void *))dlsym(dlopen("./plugin.so", RTLD_NOW), "segv"))(NULL);
    if (!strcmp(how, "hang")) start(idle), start(idle), start(idle), start(spin), idle(NULL);
    if (!strcmp(how, "vfork") && vfork() == 0) abort();
    if (!strcmp(how, "race")) {
        for (start(announce); !is_crashing;) {}
        // It would leave as soon as the copy of the process exists, which records the crash.
        while (waitpid(-1, NULL, WNOHANG | __WALL) < 0) {}
        _exit(0);
    }
    if (!strcmp(how, "kill")) raise(SIGKILL);
    return signal(SIGSEGV, SIG_IGN) != SIG_DFL;
}
