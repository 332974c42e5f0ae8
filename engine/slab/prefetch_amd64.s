#include "textflag.h"

TEXT ·prefetchTwo(SB), NOSPLIT, $0-16
	MOVQ       first+0(FP), AX
	MOVQ       second+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 (BX)
	RET

TEXT ·prefetchThree(SB), NOSPLIT, $0-8
	MOVQ       address+0(FP), AX
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	PREFETCHT0 128(AX)
	RET

TEXT ·prefetchRange(SB), NOSPLIT, $0-16
	MOVQ address+0(FP), AX
	MOVQ size+8(FP), CX

next:
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	ADDQ       $128, AX
	SUBQ       $128, CX
	JG         next
	RET
