// SPDX-License-Identifier: GPL-2.0
/*
 * Serving requests that may sleep for long.
 *
 * Each enclave has a few work items of its own for them, so a stuck file system holds up no other.
 */

#include "enclave.h"

static void lane_work(struct work_struct *work)
{
	struct skerry_worker *worker = container_of(work, typeof(*worker), work);
	struct skerry_lane *lane = worker->lane;
	struct skerry_enclave *enclave = lane->enclave;
	struct skerry_request *request;

	spin_lock_irq(&enclave->lock);
	while ((request = list_first_entry_or_null(&lane->requests, typeof(*request), link))) {
		list_del(&request->link);
		spin_unlock_irq(&enclave->lock);
		cond_resched();
		lane->serve(enclave, request);
		spin_lock_irq(&enclave->lock);
	}
	worker->busy = false;
	spin_unlock_irq(&enclave->lock);
	skerry_enclave_put(enclave);
}

void skerry_lane_add_locked(struct skerry_lane *lane, struct skerry_request *request)
{
	struct skerry_worker *worker;

	list_add_tail(&request->link, &lane->requests);
	for (worker = lane->workers; worker < lane->workers + LANE_WORKERS; worker++) {
		if (!worker->busy) {
			worker->busy = true;
			skerry_enclave_queue(lane->enclave, skerry_slow_queue, &worker->work);
			return;
		}
	}
}

void skerry_lane_init(struct skerry_lane *lane, struct skerry_enclave *enclave,
		      void (*serve)(struct skerry_enclave *, struct skerry_request *))
{
	struct skerry_worker *worker;

	lane->enclave = enclave;
	lane->serve = serve;
	INIT_LIST_HEAD(&lane->requests);
	for (worker = lane->workers; worker < lane->workers + LANE_WORKERS; worker++) {
		worker->lane = lane;
		INIT_WORK(&worker->work, lane_work);
	}
}
