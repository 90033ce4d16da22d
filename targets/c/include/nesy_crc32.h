/* zlib's CRC-32, four bits at a time: a table of 64 bytes in place of 1 KiB. */
#ifndef NESY_CRC32_H
#define NESY_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* Continue `crc`, which starts at 0, over more bytes. */
static inline uint32_t nesy_crc32(uint32_t crc, const void *data, size_t bytes) {
    static const uint32_t table[16] = {0x00000000u, 0x1db71064u, 0x3b6e20c8u, 0x26d930acu,
                                       0x76dc4190u, 0x6b6b51f4u, 0x4db26158u, 0x5005713cu,
                                       0xedb88320u, 0xf00f9344u, 0xd6d6a3e8u, 0xcb61b38cu,
                                       0x9b64c2b0u, 0x86d3d2d4u, 0xa00ae278u, 0xbdbdf21cu};
    const uint8_t *byte = (const uint8_t *)data;
    crc = ~crc;
    while (bytes--) {
        crc ^= *byte++;
        crc = table[crc & 15] ^ (crc >> 4);
        crc = table[crc & 15] ^ (crc >> 4);
    }
    return ~crc;
}

#endif
