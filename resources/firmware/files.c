/* Files for newlib, with no file system. Those that the host reads are in the image, and those
 * that it writes go to the console, in the form that xtask turns back into files. */
#include "firmware.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { TAR_BLOCK = 512, TAR_SIZE_FIELD = 124, BYTES_PER_LINE = 57 };
/* The host has at most one file of each kind open. */
enum { INPUT_FD = 3, OUTPUT_FD = 4 };

static struct {
    const char *next;
    size_t left;
} input;

static struct {
    char name[100];
    unsigned char *data;
    size_t size;
} output;

extern const char packed_files[];

const char *packed_file(const char *name, size_t *size) {
    for (const char *header = packed_files; *header;) {
        *size = strtoul(header + TAR_SIZE_FIELD, NULL, 8);
        if (strcmp(header, name) == 0)
            return header + TAR_BLOCK;
        header += TAR_BLOCK + (*size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
    }
    return NULL;
}

static void print_base64(const unsigned char *data, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        size_t count = size - i < 3 ? size - i : 3;
        uint32_t bits = 0;
        for (size_t j = 0; j < count; j++)
            bits |= (uint32_t)data[i + j] << (16 - 8 * j);
        for (size_t j = 0; j < 4; j++)
            console_write(j <= count ? &digits[bits >> (18 - 6 * j) & 63] : "=", 1);
        if (i + 3 >= size || (i + 3) % BYTES_PER_LINE == 0)
            console_write("\n", 1);
    }
}

static int refuse(int reason) {
    errno = reason;
    return -1;
}

int _open(const char *path, int flags, ...) {
    if ((flags & O_ACCMODE) == O_RDONLY) {
        if (input.next)
            return refuse(EMFILE);
        input.next = packed_file(path, &input.left);
        return input.next ? INPUT_FD : refuse(ENOENT);
    }
    if (*output.name)
        return refuse(EMFILE);
    if (strlen(path) >= sizeof output.name)
        return refuse(ENAMETOOLONG);
    strcpy(output.name, path);
    return OUTPUT_FD;
}

int _read(int fd, void *buffer, size_t size) {
    if (fd != INPUT_FD)
        return refuse(EBADF);
    if (size > input.left)
        size = input.left;
    memcpy(buffer, input.next, size);
    input.next += size;
    input.left -= size;
    return (int)size;
}

int _write(int fd, const void *data, size_t size) {
    if (fd != OUTPUT_FD) {
        console_write(data, size);
        return (int)size;
    }
    /* Kept until the file is closed, so that no line of the log comes between its lines. */
    unsigned char *grown = realloc(output.data, output.size + size);
    if (!grown)
        return refuse(ENOSPC);
    memcpy(grown + output.size, data, size);
    output.data = grown;
    output.size += size;
    return (int)size;
}

int _close(int fd) {
    if (fd == INPUT_FD)
        input.next = NULL;
    if (fd == OUTPUT_FD) {
        console_line("xtask-file %s", output.name);
        print_base64(output.data, output.size);
        console_line("xtask-file-end %u", output.size);
        free(output.data);
        memset(&output, 0, sizeof output);
    }
    return 0;
}
