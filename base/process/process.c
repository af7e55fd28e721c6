#include "base/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PIPE_BYTES = 1 << 20, GRACE_SECONDS = 2, PAUSE_MICROSECONDS = 1000 };

/* Its stdin is the lifeline: a group's number, then nothing until this program is gone. */
static const char WATCHDOG[] = "trap '' HUP INT TERM; read -r group || exit; read -r never; "
                               "kill -TERM -$group && sleep 1 && kill -KILL -$group";

static void close_once(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

/* `streams` become its stdin, stdout and stderr; -1 is /dev/null. Returns 0 or an errno. */
static int spawn_shell(pid_t *pid, const char *command, const char *folder, const int streams[3]) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) {
        if (streams[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, streams[i], i);
        else
            posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
    }
    if (folder)
        posix_spawn_file_actions_addchdir_np(&actions, folder);
    sigset_t restored;
    sigemptyset(&restored);
    sigaddset(&restored, SIGPIPE);
    sigaddset(&restored, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    int failure =
        posix_spawn(pid, "/bin/sh", &actions, &attributes, (char *[]){"sh", "-c", (char *)command, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static bool open_pipe(int *reader, int *writer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *reader = ends[0];
    *writer = ends[1];
    return true;
}

bool process_start(Process *process, const char *command, const char *folder, Error *error) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, exit statuses would be lost */
    *process = (Process){.input = -1, .output = -1, .errors = -1, .lifeline = -1};
    int theirs[3] = {-1, -1, -1}, watched[3] = {-1, -1, -1};
    bool piped = open_pipe(&theirs[0], &process->input) && open_pipe(&process->output, &theirs[1]) &&
                 open_pipe(&process->errors, &theirs[2]) && open_pipe(&watched[0], &process->lifeline);
    int failure = piped ? spawn_shell(&process->watchdog, WATCHDOG, NULL, watched) : errno;
    if (!failure)
        failure = spawn_shell(&process->pid, command, folder, theirs);
    if (!failure)
        dprintf(process->lifeline, "%d\n", (int)process->pid);
    const int ours[3] = {process->input, process->output, process->errors};
    for (int i = 0; i < 3; i++) {
        close_once(&theirs[i]);
        close_once(&watched[i]);
        fcntl(ours[i], F_SETFL, O_NONBLOCK);
        fcntl(ours[i], F_SETPIPE_SZ, PIPE_BYTES); /* only for speed, so a refusal does not matter */
    }
    if (!failure)
        return true;
    process_stop(process);
    return FAIL(error, "cannot start /bin/sh in %s: %s", folder ? folder : ".", strerror(failure));
}

void process_close_input(Process *process) {
    close_once(&process->input);
}

/* It is left unreaped, so that no other group can take its number before process_stop. */
bool process_has_ended(Process *process) {
    siginfo_t info = {0};
    if (process->ended || waitid(P_PID, (id_t)process->pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) != 0 ||
        !info.si_pid)
        return process->ended;
    if (info.si_code == CLD_STOPPED && info.si_status != SIGTTIN && info.si_status != SIGTTOU)
        return false;
    process->status = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
    process->ended = true;
    return true;
}

/* Every member of the group inherits stderr, so that pipe hangs up when the last one is gone. */
static bool group_has_ended(Process *process) {
    struct pollfd errors = {process->errors, 0, 0};
    return process_has_ended(process) && (process->errors < 0 || poll(&errors, 1, 0) > 0);
}

static void end_group(Process *process) {
    /* First the signal that docker, ssh, srun and timeout pass on to what they run. */
    kill(-process->pid, SIGTERM);
    kill(-process->pid, SIGCONT);
    for (double end = seconds_now() + GRACE_SECONDS; !group_has_ended(process) && seconds_now() < end;)
        usleep(PAUSE_MICROSECONDS);
    kill(-process->pid, SIGKILL);
    /* A process that is stuck in a GPU driver cannot die, and must not hold up the run. */
    for (double end = seconds_now() + GRACE_SECONDS; !waitpid(process->pid, NULL, WNOHANG) && seconds_now() < end;)
        usleep(PAUSE_MICROSECONDS);
}

void process_stop(Process *process) {
    close_once(&process->input);
    close_once(&process->output);
    if (process->pid > 0)
        end_group(process);
    if (process->watchdog > 0) {
        kill(process->watchdog, SIGKILL);
        waitpid(process->watchdog, NULL, 0);
    }
    close_once(&process->errors);
    close_once(&process->lifeline);
    process->pid = process->watchdog = 0;
}

void process_describe_end(const Process *process, char *text, size_t size) {
    int number = process->status - 128;
    if (!process->ended)
        snprintf(text, size, "closed its input or output");
    else if (number == SIGTTIN || number == SIGTTOU)
        snprintf(text, size, "tried to use the terminal, perhaps to ask for a password");
    else if (number > 0 && number < 32)
        snprintf(text, size, "was killed by signal %d (%s)", number, strsignal(number));
    else
        snprintf(text, size, "exited with status %d", process->status);
}

static atomic_int noted_signal;

static void note_signal(int number) {
    noted_signal = number;
}

void interrupts_catch(void) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as nohup leaves it */
        sigaction(SIGHUP, &action, NULL);
}

int interrupted(void) {
    return noted_signal;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
