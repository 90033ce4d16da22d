/* The text commands that MLPerf Tiny's runner sends. They share the console with the frames. */
#ifndef MLPERF_H
#define MLPERF_H

void mlperf_start(void);
void mlperf_receive(char letter);
/* Drop an unfinished command: it was noise, or the rest of a damaged frame. */
void mlperf_forget(void);

#endif
