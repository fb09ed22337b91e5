/* Ranks that exchange messages with fixed neighbours: the work of shapes/{ring,halo,all-to-all,pipeline}.toml.
 *
 * Each direction of each pair is one FIFO. A rank handles packets from any neighbour while it waits. A message
 * that finds no receive is counted as unexpected. A long one is a header, an ACK sent at the match, and two
 * fragments. One step is one call, or one packet with all its replies.
 *
 * Checked: messages come in order, fragments fit an open transfer, nothing is left over, no deadlock.
 *
 *   -DN=n -DR=n                          ranks (3 to 6 for all-to-all) and rounds
 *   -DRING, -DHALO, -DALL or -DPIPELINE  the shape
 *   -DBUG_EARLY                          seeded fault: rank 1 cannot take an unexpected message
 */
#if defined(RING) || defined(PIPELINE)
#define LONG
#endif

/* A rank's neighbours are numbered from 0 to D-1, and it is neighbour D-1-i of its neighbour i. */
#ifdef ALL
#define D (N-1)
#define PEER(r, i) (((r) + 1 + (i)) % N)
#else
#define D 2
#define PEER(r, i) (((r) + N - 1 + 2 * (i)) % N)
#endif

/* A packet is a header, which holds its round's parity, or one of these. No channel ever fills. */
#define ACK 2
#define FRAG 3
chan link[N*D] = [3] of { byte };

inline matched(out, i)
{
#ifdef LONG
	out!ACK; missing = 2
#else
	open--
#endif
}

inline post(out, i)
{
	open++;
	if
	:: unexpected[i] > 0 -> unexpected[i]--; matched(out, i)
	:: else -> posted[i] = true
	fi
}

inline send(out)
{
	out!round % 2
#ifdef LONG
	; open++
#endif
}

inline handle(out, i)
{
	if
#ifdef LONG
	:: pkt == ACK -> out!FRAG; out!FRAG + 1; open--
	:: pkt >= FRAG ->
		assert(pkt - FRAG == 2 - missing);
		missing--;
		if
		:: missing == 0 -> open--
		:: else
		fi
#endif
	:: pkt < ACK ->
		assert(pkt == next[i]);
		next[i] = 1 - next[i];
		if
		:: posted[i] -> posted[i] = false; matched(out, i)
		:: else ->
			unexpected[i]++
#ifdef BUG_EARLY
			; assert(me != 1)
#endif
		fi
	fi;
	pkt = 0	/* Scratch values must not split states. */
}

/* xr and xs accept only plain channel names. */
#if D == 2
#define EACH(op) op(0) op(1)
#elif D == 3
#define EACH(op) op(0) op(1) op(2)
#elif D == 4
#define EACH(op) op(0) op(1) op(2) op(3)
#else
#define EACH(op) op(0) op(1) op(2) op(3) op(4)
#endif
#define DECLARE(i) chan inp##i = link[me*D + i]; chan out##i = link[PEER(me, i)*D + D-1-i]; xr inp##i; xs out##i;
#define POST(i) d_step { post(out##i, i) };
#define SEND(i) d_step { send(out##i) };
#define EMPTY(i) assert(unexpected[i] == 0);

/* The receive stands outside the d_step. Inside, SPIN would take it for a local step, and its reduction would
 * leave out nearly every state, the one that -DBUG_EARLY fails in included. */
#define POLL(i) :: atomic { inp##i?pkt; d_step { handle(out##i, i) } }
#define WAIT do :: open > 0 -> if EACH(POLL) fi :: else -> break od; skip;

proctype Rank(byte me)
{
	EACH(DECLARE)
	byte unexpected[D], next[D], posted[D], open, missing, round, pkt;
	do
	:: round < R ->
#if defined(RING)
		POST(0) SEND(1) WAIT
#elif defined(PIPELINE)
		if
		:: me > 0 -> POST(0) WAIT
		:: else
		fi;
		if
		:: me < N-1 -> SEND(1) WAIT
		:: else
		fi;
#else
		EACH(POST) EACH(SEND) WAIT
#endif
		round++
	:: else -> break
	od;
	EACH(EMPTY)
end:	false	/* Staying alive avoids states that differ only in who has exited. */
}

init
{
	byte i;
	atomic {
		do
		:: i < N -> run Rank(i); i++
		:: else -> i = 0; break
		od
	}
}
