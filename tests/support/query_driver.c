/* Runs generated query argv[1] on each row of standard input. argv[2] says if rows are soft too.
 * Every buffer has its exact size and starts dirty, so that sanitisers and stale reads show. */
#include "queries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RUN(index, name, variables, indicators, arena_bytes)                                       \
    if (chosen == index) {                                                                         \
        int8_t *states = malloc(variables);                                                        \
        float *soft = is_soft ? malloc(indicators * sizeof *soft) : NULL;                          \
        void *arena = malloc(arena_bytes);                                                         \
        name##_answer answer;                                                                      \
        while (fread(states, variables, 1, stdin) &&                                               \
               (!soft || fread(soft, sizeof *soft, indicators, stdin))) {                          \
            memset(arena, 0xA5, arena_bytes);                                                      \
            memset(&answer, 0xA5, sizeof answer);                                                  \
            name(states, soft, arena, &answer);                                                    \
            fwrite(&answer, sizeof answer, 1, stdout);                                             \
        }                                                                                          \
        free(states);                                                                              \
        free(soft);                                                                                \
        free(arena);                                                                               \
    }

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    const int chosen = atoi(argv[1]), is_soft = atoi(argv[2]);
    QUERIES(RUN)
    return 0;
}
