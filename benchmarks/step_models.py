"""The models whose steps are timed. Each function returns a model and the shape of a batch."""

from itertools import pairwise

from torch import nn


def perceptron(sizes, between):
    hidden = [part for pair in pairwise(sizes[:-1]) for part in (nn.Linear(*pair), *between(pair[1]))]
    return nn.Sequential(*hidden, nn.Linear(*sizes[-2:]))


def normalised(width):
    return nn.BatchNorm1d(width), nn.ReLU()


def convolution(before, after, stride=1):
    return nn.Conv2d(before, after, 3, stride, padding=1), nn.BatchNorm2d(after), nn.LeakyReLU(0.1)


def pooled(channels):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.body = nn.Sequential(*convolution(before, after, stride), *convolution(after, after)[:2])
        self.skip = nn.Identity() if stride == 1 else nn.Conv2d(before, after, 1, stride)

    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps, self.out = nn.LSTM(128, 256, batch_first=True), nn.Linear(256, 10)

    def forward(self, x):
        return self.out(self.steps(x)[0][:, -1])


class Tiny(nn.Module):
    """A class of the user's own, about whose code a loss can assume nothing."""

    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(2, 50), nn.Linear(50, 2)

    def forward(self, x):
        return self.out(self.hidden(x).relu())


def mlp():
    return perceptron([784, 1200, 1200, 10], normalised), (256, 784)


def mlp_with_dropout():
    return perceptron([784, 1200, 1200, 10], lambda _: (nn.ReLU(), nn.Dropout(0.5))), (256, 784)


def cnn():
    lower = *convolution(3, 32), *convolution(32, 64), nn.MaxPool2d(2)
    upper = *convolution(64, 128), nn.MaxPool2d(2), *convolution(128, 128)
    return nn.Sequential(*lower, *upper, *pooled(128)), (32, 3, 32, 32)


def resnet():
    blocks = Residual(32, 32, 1), Residual(32, 64, 2), Residual(64, 128, 2)
    return nn.Sequential(*convolution(3, 32), *blocks, *pooled(128)), (32, 3, 32, 32)


def transformer():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), 3)
    top = nn.AdaptiveAvgPool2d((1, 256)), nn.Flatten(), nn.Linear(256, 4)
    return nn.Sequential(encoder, *top), (16, 64, 256)


MODELS = {
    "MLP": mlp,
    "MLP with dropout": mlp_with_dropout,
    "CNN": cnn,
    "ResNet": resnet,
    "transformer": transformer,
    "LSTM": lambda: (Recurrent(), (32, 50, 128)),
    "small MLP": lambda: (perceptron([96, 256, 256, 10], normalised), (256, 96)),
    "tiny MLP": lambda: (perceptron([20, 64, 4], lambda _: [nn.ReLU()]), (64, 20)),
    "tiny class": lambda: (Tiny(), (32, 2)),
}
