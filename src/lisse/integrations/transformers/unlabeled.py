"""Batches of unlabeled rows. Which rows a step gets follows from its number, so a run can resume."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import count, islice
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from transformers import TrainingArguments

from lisse.core.module_state import temporary_eval_mode
from lisse.integrations.transformers.task import Batch


class UnlabeledBatches:
    """All processes see one endless sequence of rows, and take turns in it.

    Args:
        label_names: entries that are dropped unread, as they hold placeholders or else the answers.
    """

    def __init__(
        self,
        dataset: Any,
        collate: Callable[[list[Any]], Batch],
        label_names: Collection[str],
        args: TrainingArguments,
    ) -> None:
        self._dataset, self._collate, self._label_names, self._args = dataset, collate, label_names, args
        self._seed = args.seed if args.data_seed is None else args.data_seed
        self._upcoming: Iterator[list[Any]] = iter(())
        self._expected: tuple[int, int] | None = None

    def for_step(self, step: int, size: int) -> list[Batch]:
        """This process's batches, of `size` rows each, for one step of the optimizer."""
        if (step, size) != self._expected:
            self._upcoming = self._starting_at(step, size)
        self._expected = (step + 1, size)
        groups = list(islice(self._upcoming, self._args.gradient_accumulation_steps))
        try:
            return [self._batch(rows) for rows in groups]
        except Exception as error:
            error.add_note("This came from unlabeled_dataset. Prepare and tokenize it like train_dataset.")
            raise

    def _starting_at(self, step: int, size: int) -> Iterator[list[Any]]:
        args = self._args
        start = step * size * args.gradient_accumulation_steps * args.world_size
        if isinstance(self._dataset, IterableDataset) or not hasattr(self._dataset, "__len__"):
            return self._own_share(islice(self._streamed_rows(), start, None), size)
        loader = DataLoader(
            self._dataset,
            batch_sampler=self._own_share(self._shuffled_indices(start), size),
            collate_fn=list,
            num_workers=args.dataloader_num_workers,
            # Without a generator, the loader would draw from the one that dropout uses.
            generator=torch.Generator().manual_seed(hash((self._seed, step, args.process_index))),
        )
        return iter(loader)

    def _own_share(self, rows: Iterator[Any], size: int) -> Iterator[list[Any]]:
        own = islice(rows, self._args.process_index, None, self._args.world_size)
        while True:
            yield list(islice(own, size))

    def _shuffled_indices(self, start: int) -> Iterator[int]:
        first, done = divmod(start, len(self._dataset))
        for epoch in count(first):
            generator = torch.Generator().manual_seed(hash((self._seed, epoch)))
            yield from map(int, torch.randperm(len(self._dataset), generator=generator).numpy()[done:])
            done = 0

    def _streamed_rows(self) -> Iterator[Any]:
        for epoch in count():
            if hasattr(self._dataset, "set_epoch"):
                self._dataset.set_epoch(epoch)
            rows = iter(self._dataset)
            if (first := next(rows, None)) is None:
                raise ValueError(
                    f"unlabeled_dataset gave no rows on pass {epoch + 1}. It is read as often as training "
                    "needs, so each iteration over it must start afresh, which a generator does not."
                )
            yield first
            yield from rows

    def _batch(self, rows: list[Any]) -> Batch:
        if not isinstance(rows[0], Mapping):
            return self._without_labels(self._collate(rows))
        try:
            batch = self._collate([self._without_labels(row) for row in rows])
        except KeyError as error:
            if (name := error.args[0]) not in self._label_names:
                raise
            if name not in rows[0]:
                raise ValueError(
                    f"The data collator reads {name!r}, which the unlabeled rows lack. Give them any value "
                    "there: it is dropped after collating."
                ) from error
            batch = self._collate(rows)
            # A collator may have made the decoder's inputs from the placeholders.
            batch = {key: value for key, value in batch.items() if not key.startswith("decoder_")}
        if not (inputs := self._without_labels(batch)):
            raise ValueError(f"The unlabeled rows hold {list(rows[0])}, none of which the model takes.")
        return inputs

    def _without_labels(self, entries: Batch) -> dict[str, Any]:
        return {name: value for name, value in entries.items() if name not in self._label_names}


def with_own_translation(model: Any, batch: Batch, length: int) -> Batch:
    """Give an encoder-decoder its own greedy output to continue, as a row without labels has no other."""
    if "decoder_input_ids" in batch:
        return batch
    with temporary_eval_mode(model):
        ids = model.generate(
            **batch,
            do_sample=False,
            num_beams=1,
            min_length=0,
            max_length=length + 1,
            use_cache=True,
            return_dict_in_generate=True,
        ).sequences
    last = model.generation_config.eos_token_id
    ends = torch.isin(ids[:, 1:], ids.new_tensor([] if last is None else last)).long()
    return {
        **batch,
        "decoder_input_ids": ids[:, :-1],
        "decoder_attention_mask": (ends.cumsum(1) == ends).long(),
    }
