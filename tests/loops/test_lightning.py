import pytest
import torch
from loops.cases import accumulating, every_preset, make_batch, make_loss, make_net, usual
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

lightning = pytest.importorskip("lightning")

DATA = TensorDataset(*make_batch(dtype=torch.float32, rows=32))


class Classifier(lightning.LightningModule):
    def __init__(self, preset):
        super().__init__()
        self.net, self.loss_fn = make_net(dtype=torch.float32), make_loss(preset)

    def forward(self, x):
        return self.net(x)

    def on_train_batch_start(self, batch, index):
        torch.manual_seed(index)

    def training_step(self, batch):
        x, y = batch
        return cross_entropy(self(x), y) + self.loss_fn(self, x, y)

    def validation_step(self, batch):
        torch.manual_seed(0)
        self.log("term", self.loss_fn(self, *batch))

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class ManualClassifier(Classifier):
    def __init__(self, preset):
        super().__init__(preset)
        self.automatic_optimization = False

    def training_step(self, batch):
        self.optimizers().zero_grad()
        self.loss_fn.accumulate(self, *batch, backward=self.manual_backward)
        self.optimizers().step()


def make_trainer(folder, **settings):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(default_root_dir=folder, accelerator="cpu", max_epochs=1, **quiet, **settings)


def trained_by_hand(preset, step, parts):
    net, loss_fn = make_net(dtype=torch.float32), make_loss(preset)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for index, batch in enumerate(DataLoader(DATA, 8), start=1):
        torch.manual_seed(index - 1)
        step(net, loss_fn, *batch, backward=lambda loss: (loss / parts).backward())
        if index % parts == 0:
            optimizer.step()
            optimizer.zero_grad()
    return net


@every_preset
@pytest.mark.parametrize(
    ("kind", "step", "parts"), [(Classifier, usual, 2), (ManualClassifier, accumulating, 1)]
)
def test_fit_validate_and_test_equal_a_plain_loop(tmp_path, preset, kind, step, parts):
    module, trainer = kind(preset), make_trainer(tmp_path, accumulate_grad_batches=parts)
    trainer.fit(module, DataLoader(DATA, 8), DataLoader(DATA, 32))
    expected = trained_by_hand(preset, step, parts).eval()
    torch.testing.assert_close(module.net.state_dict(), expected.state_dict())

    torch.manual_seed(0)
    scores = [{"term": pytest.approx(make_loss(preset)(expected, *DATA.tensors).item(), rel=1e-4)}]
    assert trainer.validate(module, DataLoader(DATA, 32), verbose=False) == scores
    saved = trainer.checkpoint_callback.best_model_path
    assert trainer.test(kind(preset), DataLoader(DATA, 32), ckpt_path=saved, verbose=False) == scores


@every_preset
def test_mixed_precision_follows_the_plain_loop(tmp_path, preset):
    module, trainer = Classifier(preset), make_trainer(tmp_path, precision="bf16-mixed")
    trainer.fit(module, DataLoader(DATA, 8), DataLoader(DATA, 32))

    def step(net, loss_fn, x, y, backward):
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):  # as Lightning has it
            loss = cross_entropy(net(x), y) + loss_fn(net, x, y)
        backward(loss)

    torch.testing.assert_close(module.net.state_dict(), trained_by_hand(preset, step, 1).state_dict())
    assert trainer.test(module, DataLoader(DATA, 32), verbose=False)[0]["term"] > 0
