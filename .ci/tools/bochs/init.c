// The guest's first process: runs /program with its output on the second serial port, writes
// its exit status to the third, and powers off.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/io.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { SHUTDOWN_PORT = 0x8900, EMULATOR_FAILED = 125 };

// The NUL-terminated strings of a file, as a list for execve.
static char **read_strings(const char *path) {
  FILE *file = fopen(path, "r");
  char **list = calloc(1, sizeof *list);
  for (size_t count = 0;; count++) {
    char *string = NULL;
    size_t capacity = 0;
    if (getdelim(&string, &capacity, '\0', file) <= 0) break;
    list = realloc(list, (count + 2) * sizeof *list);
    list[count] = string;
    list[count + 1] = NULL;
  }
  fclose(file);
  return list;
}

static int open_serial(const char *path) {
  int port = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  struct termios mode;
  tcgetattr(port, &mode);
  cfmakeraw(&mode);
  cfsetspeed(&mode, B115200);
  mode.c_cflag |= CLOCAL;
  tcsetattr(port, TCSANOW, &mode);
  fcntl(port, F_SETFL, 0);
  return port;
}

// The program's exit status, as a shell would give it.
static int run_program(int output) {
  pid_t child = fork();
  if (child == 0) {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    if (chdir("/tmp") == 0) execve("/program", read_strings("/argv"), read_strings("/envp"));
    perror("exec");
    _exit(127);
  }
  int status;
  if (child < 0 || waitpid(child, &status, 0) < 0) return EMULATOR_FAILED;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(void) {
  mount("dev", "/dev", "devtmpfs", 0, NULL);
  mount("proc", "/proc", "proc", 0, NULL);
  mount("sys", "/sys", "sysfs", 0, NULL);
  int nothing = open("/dev/null", O_RDWR);
  for (int standard = 0; standard < 3; standard++) dup2(nothing, standard);

  int output = open_serial("/dev/ttyS1");
  int report = open_serial("/dev/ttyS2");
  int status = run_program(output);
  tcdrain(output);
  dprintf(report, "%d\n", status);
  tcdrain(report);
  usleep(5000);

  ioperm(SHUTDOWN_PORT, 1, 1);
  for (const char *letter = "Shutdown"; *letter; letter++) outb(*letter, SHUTDOWN_PORT);
}
