/* These are in a generated file of their own, so that the other objects can be cached. */
#ifndef IDENTITY_H
#define IDENTITY_H

#define BUILD_ID_BYTES 16

extern const char firmware_build_id[BUILD_ID_BYTES + 1];
extern const char firmware_board[];

#endif
