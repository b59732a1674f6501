/* The switch behind FLAGS_conv_winograd. */
#ifndef DG_WINOGRAD_H
#define DG_WINOGRAD_H

void dg_allow_winograd(int allowed);

#endif
