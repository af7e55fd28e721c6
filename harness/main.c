#include "harness/command.h"

int main(int argc, char **argv) {
    return argc ? command_dispatch(argv + 1) : STATUS_USAGE;
}
