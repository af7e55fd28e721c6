#include "reports/store/folder_lock.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

bool folder_lock(const char *folder, int *descriptor, Error *error) {
    if (!folder_create(folder, error))
        return false;
    /* A file, not the folder itself: NFS locks only what is open for writing. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.lock", folder);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        return FAIL(error, "cannot write in %s: %s", folder, strerror(errno));
    /* Some cluster file systems have no locks, which is no reason to refuse them. */
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(lock);
        return FAIL(error, "%s is in use by another moecheck; choose another folder with --out", folder);
    }
    *descriptor = lock;
    return true;
}
