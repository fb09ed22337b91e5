/* calls MODE [ARGUMENT]: system calls that no shell command makes. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SHOW(call) printf("%s: %s\n", #call, (call) < 0 ? strerror(errno) : "ok")

static void show_bytes(int file) {
  char bytes[32] = {0};
  SHOW(read(file, bytes, sizeof bytes - 1));
  puts(bytes);
}

static void *write_many(void *name) {
  for (int i = 0; i < 50; i++) {
    FILE *file = fopen(name, "a");
    fprintf(file, "%d\n", i);
    fclose(file);
  }
  return 0;
}

static void files(void) {
  char path[4096], value[8] = {0};
  struct stat before, after;
  int early = open("input", O_RDONLY);
  fstat(early, &before);
  SHOW(fchmod(early, 0640));
  SHOW(futimens(early, 0));
  SHOW(flock(early, LOCK_EX));
  SHOW(fsetxattr(early, "user.a", "b", 1, 0));
  SHOW(getxattr("input", "user.a", value, 7));
  SHOW(pwrite(open("input", O_WRONLY), "X", 1, 2));
  show_bytes(early);
  stat("input", &after);
  printf("%s %d %o\n", value, before.st_ino == after.st_ino && before.st_dev == after.st_dev, after.st_mode);

  sprintf(path, "/proc/self/fd/%d", open("state.bak", O_RDONLY));
  SHOW(write(open(path, O_WRONLY | O_APPEND), "more\n", 5));
  int unnamed = open(".", O_TMPFILE | O_RDWR, 0600);
  SHOW(write(unnamed, "unnamed", 7));
  sprintf(path, "/proc/self/fd/%d", unnamed);
  SHOW(linkat(AT_FDCWD, path, AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
  strcpy(path, "tempXXXXXX");
  int temporary = mkstemp(path);
  SHOW(unlink(path));
  SHOW(pwrite(temporary, "gone", 4, 0));
  SHOW(fstat(temporary, &after));
  printf("%d\n", (int)after.st_nlink);
  show_bytes(temporary);
  memcpy(mmap(0, 4, PROT_WRITE, MAP_SHARED, open("state", O_RDWR), 0), "map", 3);

  int data = open("data", O_PATH | O_DIRECTORY);
  SHOW(rename("data", "moved"));
  SHOW(mkdirat(data, "new", 0750));
  SHOW(renameat2(data, "one", data, "deep", RENAME_EXCHANGE));
  SHOW(renameat2(data, "one", data, "deep", RENAME_NOREPLACE));
  SHOW(rename("moved", "moved/new/inside"));
  SHOW(rename("empty", "moved"));
  SHOW(rename("state", "empty"));
  SHOW(rename("twin1", "twin2"));
  SHOW(rmdir("moved"));
  SHOW(rmdir("state"));
  SHOW(unlink("empty"));
  SHOW(mkdir("dangling", 0777));
  SHOW(open("state/", O_RDONLY));
  SHOW(open("state/x", O_CREAT, 0600));
  SHOW(open("link", O_NOFOLLOW));
  SHOW(open("empty", O_WRONLY));
  SHOW(open("dangling", O_CREAT | O_EXCL, 0600));
  SHOW(open("dangling", O_CREAT, 0600));
  SHOW(open((char *)8, O_RDONLY));
  SHOW(symlink("loop", "loop"));
  SHOW(open("loop", O_RDONLY));
  SHOW(truncate("twin1", 2));
  SHOW(lchmod("twin2", 0600));
  SHOW(open("/dev/null", O_WRONLY));

  pthread_t threads[3];
  char *names[] = {"t0", "t1", "t2"};
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], 0, write_many, names[i]);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);

  system("cp tool made_tool");
  char *arguments[] = {realpath("made_tool", 0), "spawned", 0};
  fflush(stdout);
  posix_spawn(0, arguments[0], 0, 0, arguments, environ);
  wait(0);
  puts(arguments[0]);
  SHOW(fchdir(data));
  SHOW(chdir("new"));
  puts(getcwd(path, sizeof path));
  puts(realpath("/proc/self/cwd", 0));
  SHOW(rmdir("../new"));
  SHOW(open("orphan", O_CREAT, 0600));
}

int main(int count, char **words) {
  char *mode = words[1];
  if (!strcmp(mode, "files")) files();
  if (!strcmp(mode, "pwrite")) pwrite(open(words[2], O_WRONLY | O_CREAT, 0600), "1234", 4, atoi(words[3]));
  if (!strcmp(mode, "pread")) pread(open(words[2], O_RDONLY), (char[4]){0}, 4, atoi(words[3]));
  if (!strcmp(mode, "reopen_output")) {
    close(1);
    open("state", O_WRONLY);
    write(1, "1", 1);
  }
  if (!strcmp(mode, "map")) {
    int file = open("state", O_RDWR);
    mmap(0, 4, PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    write(1, "mapped", 6);
    pause();
  }
  if (!strcmp(mode, "map_then_write")) {
    mmap(0, 4, PROT_READ, MAP_SHARED, open("state", O_RDONLY), 0);
    open("state", O_RDWR);
  }
  if (!strcmp(mode, "tcp") || !strcmp(mode, "udp") || !strcmp(mode, "udp_silent")) {
    struct sockaddr_in peer = {AF_INET, htons(atoi(words[2])), {htonl(INADDR_LOOPBACK)}};
    int end = socket(AF_INET, *mode == 't' ? SOCK_STREAM : SOCK_DGRAM, 0);
    if (!connect(end, (void *)&peer, sizeof peer) && strcmp(mode, "udp_silent")) write(end, "x", 1);
  }
  if (!strcmp(mode, "unix")) {
    struct sockaddr_un peer = {AF_UNIX};
    strcpy(peer.sun_path, words[2]);
    SHOW(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&peer, sizeof peer));
  }
  if (!strcmp(mode, "pair")) {
    int ends[2];
    SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    SHOW(send(ends[0], "x", 1, 0));
    show_bytes(ends[1]);
    SHOW(open("/dev/tty", O_RDWR));
  }
  /* The arguments are invalid, so these make nothing even where they are allowed. */
  if (!strcmp(mode, "shmget")) shmget(IPC_PRIVATE, 0, 0600);
  if (!strcmp(mode, "io_uring")) syscall(SYS_io_uring_setup, 0, 0);
}
