// Philox4x32-10, in the CPU's stream: word i of a draw is word i % 4 of the block whose key is the seed and
// whose counter is (i / 4, stream).
#pragma once
#include "runtime/layout.cuh"

struct Draw {
    Int count;
    Unsigned seed, stream;

    DEVICE Quad<unsigned> words(Unsigned block) const {
        Quad<unsigned> c = {
            {(unsigned)block, (unsigned)(block >> 32), (unsigned)stream, (unsigned)(stream >> 32)}};
        unsigned low = (unsigned)seed, high = (unsigned)(seed >> 32);
        for (int round = 0; round < 10; round++, low += 0x9e3779b9u, high += 0xbb67ae85u) {
            Unsigned first = (Unsigned)c.at[0] * 0xd2511f53u, second = (Unsigned)c.at[2] * 0xcd9e8d57u;
            c = {{(unsigned)(second >> 32) ^ c.at[1] ^ low, (unsigned)second,
                  (unsigned)(first >> 32) ^ c.at[3] ^ high, (unsigned)first}};
        }
        return c;
    }

    // `make(words, first, count)` gives the values that a block yields, of which there are `width` at most.
    template <int width, class T, class Make> DEVICE void fill(T *out, Make make) const {
        FOR_EACH(block, (count + width - 1) / width) {
            int yielded = (int)lesser(count - block * width, (Int)width);
            store_quad(out + block * width, 1, yielded, make(words(block), block * width, yielded));
        }
    }
};
