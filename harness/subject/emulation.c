#include "harness/subject/emulation.h"

#include "base/files.h"
#include "base/names.h"
#include "base/paths.h"
#include "kernels/emulator/interface.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *const EMULATED_ARCHS[] = {"gfx90a", "gfx942", "gfx950", "gfx1250", NULL};

#define EMULATOR_LIBRARY "libmoecheck-emulator.so"

static const char *library_folder(Arena *arena) {
    return paths_data(arena, "../../lib/moecheck");
}

bool emulation_is_built(Error *error) {
    Arena arena = {0};
    const char *library = path_join(&arena, library_folder(&arena), EMULATOR_LIBRARY);
    bool built = library && path_exists(library);
    arena_free(&arena);
    return built || FAIL(error, "this build has no emulator, which needs libLLVM 22 or later and msgpack-c; on Debian, "
                                "`./dev run --emulate ARCH` installs them");
}

bool emulator_link_open(EmulatorLink *link, const Emulation *emulation, Text *command, Error *error) {
    *link = (EmulatorLink){.reports = fdopen(memfd_create("emulator", MFD_CLOEXEC), "r")};
    if (!link->reports)
        return FAIL(error, "cannot listen to the emulator: %s", strerror(errno));
    Arena arena = {0};
    const char *folder = library_folder(&arena);
    /* The libraries go by bare names, since LD_PRELOAD cannot hold a path with a space. */
    text_printf(command, "export LD_LIBRARY_PATH=");
    text_append_shell_word(command, folder ? folder : "");
    text_printf(command,
                "\"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" LD_PRELOAD=\"${LD_PRELOAD:+$LD_PRELOAD:}" EMULATOR_LIBRARY
                ":libmoecheck-hip5.so:libmoecheck-hip6.so:libmoecheck-hip7.so\" %s=%s %s=%d %s=%d %s=/proc/%d/fd/%d\n",
                EMULATOR_ARCH_VARIABLE, emulation->arch, EMULATOR_SANITIZE_VARIABLE, emulation->sanitize,
                EMULATOR_PUBLISHED_SUMS_VARIABLE, emulation->published_sums, EMULATOR_REPORT_VARIABLE, (int)getpid(),
                fileno(link->reports));
    arena_free(&arena);
    return folder || FAIL_NO_MEMORY(error);
}

void emulator_link_close(EmulatorLink *link) {
    if (link->reports)
        fclose(link->reports);
    *link = (EmulatorLink){0};
}

/* The dynamic loader ends a program that calls a function which no library has. */
static void find_missing_call(const char *last_words, EmulatorReport *report) {
    static const char MISSING[] = "undefined symbol: ";
    const char *name = last_words ? strstr(last_words, MISSING) : NULL;
    if (!name)
        return;
    name += strlen(MISSING);
    int length = (int)strcspn(name, ", \n");
    if (memmem(name, length, "hip", strlen("hip"))) {
        report->lacking = true;
        error_format(&report->message, "the emulator lacks the runtime call %.*s", length, name);
    }
}

static void note_topic(EmulatorReport *report, const char *heading) {
    size_t length = strlen(report->topics);
    if (strchr(heading, ' ') && !list_has(report->topics, heading, strlen(heading)) &&
        length + strlen(LIST_SEPARATOR) + strlen(heading) < sizeof report->topics)
        snprintf(report->topics + length, sizeof report->topics - length, "%s%s", length ? LIST_SEPARATOR : "",
                 heading);
}

EmulatorReport emulator_link_read(EmulatorLink *link, const char *last_words) {
    EmulatorReport report = {0};
    char *line = NULL;
    int findings = 0;
    clearerr(link->reports);
    for (size_t capacity = 0; getline(&line, &capacity, link->reports) > 0;) {
        char *message = line;
        char *topic = strsep(&message, ":");
        note_topic(&report, topic);
        const char *kind = strsep(&topic, " ");
        int cause = names_find(CAUSE_NAMES, kind);
        bool lacking = strcmp(kind, EMULATOR_LACKING) == 0, found = cause > CAUSE_NONE;
        link->has_run |= strcmp(kind, EMULATOR_RUNNING) == 0;
        findings += found;
        if (message && (found ? !report.cause || (Cause)cause < report.cause : lacking && !report.cause)) {
            report.lacking = lacking;
            report.cause = found ? (Cause)cause : CAUSE_NONE;
            error_format(&report.message, "%.*s", (int)strcspn(message + 1, "\n"), message + 1);
        }
    }
    free(line);
    size_t length = strlen(report.message.message);
    if (findings > 1)
        snprintf(report.message.message + length, sizeof report.message.message - length,
                 "; the subject's log has %d more finding%s", findings - 1, findings > 2 ? "s" : "");
    if (!length)
        find_missing_call(last_words, &report);
    return report;
}
