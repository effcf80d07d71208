/* A writer makes no system call that could wake a reader, so both sides wait by looking again. */
#ifndef XEMEM_PATIENCE_H
#define XEMEM_PATIENCE_H

/* Set the first field, and leave the others 0. */
struct patience {
	/* Negative for no limit. */
	long milliseconds;
	long start_ns;
	long pause_ns;
};

/* Sleeps, a little longer each time. Returns 0, -ETIMEDOUT or -EINTR. */
int patience_pause(struct patience *patience);

#endif
