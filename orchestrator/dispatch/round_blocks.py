"""Blocks: the parts of an A/B round in which every arm measures the same cells, back to back.

A worker changes jobs between blocks. If it leaves a block unfinished, the block is measured again
from its start, because values that were taken far apart in time must not be paired.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from warpwatch.model.json_values import canonical_json
from warpwatch_orchestrator.app.record_results import ClaimedBatch, ResultRecorder
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.spec.run_config import Arm
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.sql.bulk import chunks

# The arms alternate after this many cells. With fewer, more of the time would go on forks.
_CELLS_PER_BLOCK = 40


@dataclass(eq=False)
class Block:
    """Some cells of one round, with the arms in the order in which they run."""

    arms: Sequence[Arm]
    positions: Sequence[int]
    round: int
    began_at: float | None = None

    @property
    def seconds(self) -> float:
        """The time since its first batch started."""
        return 0 if self.began_at is None else time.monotonic() - self.began_at

    def batches(self) -> list["BlockBatch"]:
        batches: dict[str, BlockBatch] = {}
        for index, arm in enumerate(self.arms):
            for position in self.positions:
                if config := arm.cells.get(position):
                    key = canonical_json([index, config.batch_key, vars(config.variant)])
                    empty = BlockBatch({}, config, arm, self.round, block=self)
                    batches.setdefault(key, empty).claims[position] = CellClaim(config.cell)
        return list(batches.values())

    def batches_for_another_try(self) -> list["BlockBatch"]:
        """Makes two blocks of it, so that less is lost to the next interruption."""
        return batches_of_round(self.arms, self.positions, self.round, -(-len(self.positions) // 2))


@dataclass
class BlockBatch(ClaimedBatch):
    block: Block = field(kw_only=True)


def batches_of_round(
    arms: Sequence[Arm], positions: Sequence[int], number: int, size: int = _CELLS_PER_BLOCK
) -> list[BlockBatch]:
    """Returns one worker's batches for round `number`, in blocks of `size` cells."""
    if any(config.command for arm in arms for config in arm.cells.values()):
        size = len(positions)  # One run of a command reports all its cells.
    blocks = (Block(arms, chunk, number) for chunk in chunks(positions, size))
    return [batch for block in blocks for batch in block.batches()]


class BlockRecorder(ResultRecorder):
    """Holds back the results of a block until it is over, so that they can still be discarded."""

    def __init__(self, queue: JobQueue, progress: Progress) -> None:
        super().__init__(queue, progress)
        self._held: dict[Block, list[tuple[Delivery, BlockBatch]]] = {}

    def add(self, delivery: Delivery, batch: ClaimedBatch | None = None) -> None:
        if isinstance(batch, BlockBatch):
            self._held.setdefault(batch.block, []).append((delivery, batch))
        else:
            super().add(delivery, batch)

    def discard(self, block: Block) -> None:
        self._held.pop(block, None)

    def keep_all_but(self, unfinished: Collection[Block]) -> bool:
        """Passes on the results of the blocks that are over. Returns True if there were any."""
        over = [block for block in self._held if block not in unfinished]
        for block in over:
            for delivery, batch in self._held.pop(block):
                super().add(delivery, batch)
        return bool(over)
