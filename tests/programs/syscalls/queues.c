/* POSIX and System V message queues, and System V semaphores. */
#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>

#include "scratch.h"

#define MESSAGE_SIZE 16

static mqd_t unlinked_queue(void)
{
	struct mq_attr limits = {.mq_maxmsg = 2, .mq_msgsize = MESSAGE_SIZE};
	char name[32];
	mqd_t queue;

	snprintf(name, sizeof(name), "/syscalls-%d", getpid());
	queue = OK(mq_open(name, O_CREAT | O_EXCL | O_RDWR, 0600, &limits));
	OK(mq_unlink(name));
	FAILS(mq_open(name, O_RDWR), ENOENT);
	return queue;
}

TEST(queues, posix_queue_orders_by_priority)
{
	mqd_t queue = unlinked_queue();
	char text[MESSAGE_SIZE];
	struct mq_attr before;
	unsigned priority;

	OK(mq_send(queue, "low", 4, 1));
	OK(mq_send(queue, "high", 5, 9));
	FAILS(mq_timedsend(queue, "", 1, 0, &(struct timespec){0}), ETIMEDOUT);
	OK(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK}, &before));
	EQ(before.mq_curmsgs, 2);
	FAILS(mq_send(queue, "", 1, 0), EAGAIN);
	EQ(mq_receive(queue, text, sizeof(text), &priority), 5);
	SAME_TEXT(text, "high");
	EQ(priority, 9);
	OK(mq_close(queue));
}

TEST(queues, posix_queue_signals_an_arrival)
{
	struct sigevent event = {
		.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
	struct timespec patience = timespec_of(PATIENCE);
	sigset_t awaited = set_of(SIGUSR1);
	mqd_t queue = unlinked_queue();
	siginfo_t info;

	block(SIGUSR1);
	OK(mq_notify(queue, &event));
	OK(mq_send(queue, "", 1, 0));
	EQ(sigtimedwait(&awaited, &info, &patience), SIGUSR1);
	EQ(info.si_code, SI_MESGQ);
	EQ(info.si_value.sival_int, 42);
	OK(mq_close(queue));
}

TEST(queues, system_v_queue_selects_by_type)
{
	struct message {
		long type;
		char text[MESSAGE_SIZE];
	} received;
	int queue = OK(msgget(IPC_PRIVATE, 0600));
	struct msqid_ds status;

	OK(msgsnd(queue, &(struct message){1, "first"}, 6, 0));
	OK(msgsnd(queue, &(struct message){2, "second"}, 7, 0));
	EQ(msgrcv(queue, &received, MESSAGE_SIZE, 2, 0), 7);
	SAME_TEXT(received.text, "second");
	FAILS(msgrcv(queue, &received, MESSAGE_SIZE, 2, IPC_NOWAIT), ENOMSG);
	OK(msgctl(queue, IPC_STAT, &status));
	EQ(status.msg_qnum, 1);
	EQ(status.msg_lspid, getpid());
	OK(msgctl(queue, IPC_RMID, NULL));
	FAILS(msgctl(queue, IPC_STAT, &status), EINVAL);
}

TEST(queues, semaphores_change_together_or_not_at_all)
{
	struct sembuf move[] = {{1, 5, 0}, {0, -2, 0}};
	int set = OK(semget(IPC_PRIVATE, 2, 0600));

	OK(semctl(set, 0, SETVAL, 3));
	CALL(semop, set, move, 2);
	FAILS(RAW(semtimedop, set, move, 2, &(struct timespec){0}), EAGAIN);
	EQ(semctl(set, 0, GETVAL), 1);
	EQ(semctl(set, 1, GETVAL), 5);
	CALL(semtimedop, set, move, 1, &(struct timespec){0});
	EQ(semctl(set, 1, GETVAL), 10);
	OK(semctl(set, 0, IPC_RMID));
	FAILS(semctl(set, 0, GETVAL), EINVAL);
}

TEST(queues, semaphore_is_given_back_when_its_holder_ends)
{
	int set = OK(semget(IPC_PRIVATE, 1, 0600));

	OK(semctl(set, 0, SETVAL, 1));
	FORK(child)
	{
		OK(semop(set, &(struct sembuf){0, -1, SEM_UNDO}, 1));
		EQ(semctl(set, 0, GETVAL), 0);
	}
	EXITS(child, 0);
	EQ(semctl(set, 0, GETVAL), 1);
	OK(semctl(set, 0, IPC_RMID));
}
