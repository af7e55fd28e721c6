/* A subject with an all-reduce and no layer, which is right unless a case's opt.odd says otherwise. */
#include "base/names.h"
#include "ref/stage/allreduce.h"

#include <moecheck/subject.h>
#include <string.h>

static bool is_asked(const MoecheckRequest *request, const char *oddity) {
    const char *asked = moecheck_option(request, "odd");
    return asked && strcmp(asked, oddity) == 0;
}

static bool reduce(void *state, MoecheckRequest *request, const MoecheckReduce *given) {
    unsigned *calls = state;
    AllReduce sum = {.codec = is_asked(request, "no-codec") ? CODEC_FP : (Codec)names_find(CODEC_NAMES, given->codec),
                     .ranks = given->ranks - is_asked(request, "rank-dropped"),
                     .count = (size_t)given->tokens * given->hidden,
                     .parts = given->parts};
    allreduce_apply(&sum, WORKING_EXACT, given->y);
    if (is_asked(request, "unstable")) {
        given->y[0] ^= ++*calls % 2;
        moecheck_reply(request, "recipe", "repeatable=1");
    } else if (is_asked(request, "excuses-all")) {
        memset(given->y, 0, sum.count * sizeof *given->y);
        moecheck_reply(request, "recipe", "scale_floor=1000");
    } else if (is_asked(request, "bad-recipe")) {
        moecheck_reply(request, "recipe", "combine=f7");
    }
    return !is_asked(request, "error") || moecheck_fail(request, NULL, "a peer is gone");
}

int main(void) {
    unsigned calls = 0;
    return moecheck_serve(&(MoecheckSubject){.size = sizeof(MoecheckSubject),
                                             .name = "odd-reducer",
                                             .arch = "host",
                                             .device = "the reference",
                                             .state = &calls,
                                             .reduce = reduce});
}
