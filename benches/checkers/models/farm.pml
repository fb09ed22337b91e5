/* A task farm: the work of shapes/farm.toml.
 *
 * Each of W workers asks the master for a task until it is told to stop. Requests that arrive while the master
 * has no receive open wait in its unexpected queue, which is matched in arrival order. One step is one call,
 * or one packet.
 *
 * Checked: nothing is left unmatched, no deadlock.
 *
 *   -DW=n -DT=n    workers (2 to 10) and tasks
 */
chan up[W]   = [1] of { bit };
chan down[W] = [1] of { bit };

proctype Worker(chan out, inp)
{
	xs out;
	xr inp;
	out!0;
	do
	:: d_step { inp?1; out!0 }
	:: inp?0 -> break
	od;
end:	false	/* Staying alive avoids states that differ only in who has exited. */
}

inline handle(link, i)
{
	link?0;
	if
	:: from == W -> from = i
	:: else -> unexpected[waiting] = i; waiting++
	fi
}

/* Answer the matched request. Later receives that find a message return without handling any packet. */
inline serve()
{
	do
	:: from < W ->
		down[from]!(served < T); served++;
		if
		:: waiting > 0 ->
			from = unexpected[0]; waiting--;
			for (j : 1 .. waiting) { unexpected[j-1] = unexpected[j] }
			unexpected[waiting] = 0
		:: else -> from = W
		fi
	:: else -> break
	od;
	j = 0
}

#define PASTE(a, b) a##b
#define EACH(n, op) PASTE(EACH, n)(op)
#define EACH2(op) op(0) op(1)
#define EACH3(op) EACH2(op) op(2)
#define EACH4(op) EACH3(op) op(3)
#define EACH5(op) EACH4(op) op(4)
#define EACH6(op) EACH5(op) op(5)
#define EACH7(op) EACH6(op) op(6)
#define EACH8(op) EACH7(op) op(7)
#define EACH9(op) EACH8(op) op(8)
#define EACH10(op) EACH9(op) op(9)
#define LINK(i) chan up##i = up[i]; xr up##i;
#define POLL(i) :: d_step { handle(up##i, i) }

proctype Master()
{
	EACH(W, LINK)
	byte unexpected[W], waiting, from = W, served, j;
	do
	EACH(W, POLL)
	:: d_step { from < W; serve() }
	:: served == T + W -> break
	od;
	assert(waiting == 0);
end:	false
}

init
{
	byte i;
	atomic {
		run Master();
		do
		:: i < W -> run Worker(up[i], down[i]); i++
		:: else -> i = 0; break
		od
	}
}
