/* Puts a candidate into a user's shell command. Its text is held in a variable, and each {} becomes a reference to that
 * variable, quoted to suit its place, so the shell never parses the text. */
#pragma once

#include "base/text.h"

#define CANDIDATE_VARIABLE "MOECHECK_CANDIDATE"

/* Appends a command that runs `pattern` for the candidate, in `folder` unless that is NULL. */
void bisect_command(const char *pattern, const char *candidate, const char *folder, Text *command);
/* Fails if `pattern` would hand shell characters in the candidate to a second shell, as ssh and sh -c do. */
bool bisect_command_check(const char *pattern, const char *candidate, Error *error);
/* If `pattern` runs a container, appends a pattern that prints the digest of the image that it names with {}. */
bool bisect_digest_command(const char *pattern, Text *digest_pattern);
