/* A small stand-in for an ML framework: it loads backend plugins and runs graphs on them. */
#include "commands.h"
#include "log.h"

#include <string.h>

static const char USAGE[] =
    "usage: host add|mean|matmul|conv2d A.npy [B.npy] --plugin LIB [--fallback LIB]\n"
    "            [--verify LIB] [--out FILE] [--dtype f32|i8] [--scale X] [--stride N] [--pad N]\n"
    "            [--kernel NAME] [--time N] [--quantize-io --op-library LIB]\n"
    "       host gen --out FILE [--dtype f32|i8] [--shape 2x3] [--seed N | --values 1,2,...]\n"
    "       host show FILE\n"
    "       host compare ACTUAL EXPECTED [--atol X]\n"
    "       host conv CONFIG.yaml DIR [--plugin LIB --verify LIB] [--seed N] [--save]";

static void dispatch(const options *opts) {
    static const struct {
        const char *name;
        void (*run)(const options *);
    } commands[] = {
        {"gen", command_gen},
        {"show", command_show},
        {"compare", command_compare},
        {"conv", command_conv},
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(opts->command, commands[i].name) == 0) {
            commands[i].run(opts);
            return;
        }
    }
    for (be_op op = BE_ADD; op <= BE_CONV2D; op++) {
        if (strcmp(opts->command, be_op_name(op)) == 0) {
            command_op(opts, op);
            return;
        }
    }
    fail(FAIL_INPUT, "unknown command '%s'\n%s", opts->command, USAGE);
}

int main(int argc, char **argv) {
    options opts = options_parse(argc, argv);
    if (opts.help)
        log_line("%s", USAGE);
    else if (opts.command)
        dispatch(&opts);
    else
        fail(FAIL_INPUT, "no command\n%s", USAGE);
    return 0;
}
