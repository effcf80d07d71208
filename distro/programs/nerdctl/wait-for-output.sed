# "nerdctl run" returns as soon as the container exits, and drops the output that
# a slow reader has not yet taken. This makes it wait for the end of the streams.
/^\tcase status := <-statusC:$/a\
		task.IO().Wait()
