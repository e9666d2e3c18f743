import torch
from loss_cases import device  # noqa: F401
from torch import nn

from lisse.ensemble.predictors import MLP
from lisse.ensemble.tasks import Classification
from lisse.training.networks import BatchedMLPEnsemble


def make_random_network():
    torch.manual_seed(0)
    network = BatchedMLPEnsemble(3, [4, 6, 5], (1, 2)).double()
    for parameter in network.parameters():
        nn.init.normal_(parameter)
    return network, torch.randn(3, 10, 4).double()


def test_each_member_is_a_plain_perceptron_with_batch_norm():
    network, x = make_random_network()
    for k, output in enumerate(network(x.flatten(0, 1)).view(3, 10, 2)):
        hidden = x[k]
        for weight, gain, bias in zip(network.weights, network.gains, network.biases, strict=False):
            hidden = nn.functional.batch_norm(
                hidden @ weight[k].T, None, None, gain.view(3, -1)[k], bias.view(3, -1)[k], training=True
            ).relu()
        torch.testing.assert_close(
            output, hidden @ network.weights[-1][k].T + network.biases[-1].view(3, -1)[k]
        )


def test_folded_layers_equal_the_network_on_the_same_batch():
    network, x = make_random_network()
    batch = x[0].repeat(3, 1)
    weights, biases = (
        [part.numpy(force=True) for part in parts]
        for parts in zip(*network.fold_normalization(batch), strict=True)
    )
    actual = torch.tensor(MLP(weights, biases).predict(Classification(2), x[0].numpy(force=True)))
    torch.testing.assert_close(actual, network(batch).softmax(-1).view(3, 10, 2))


def test_a_normalized_output_has_the_gain_and_the_bias_as_its_moments():
    network = BatchedMLPEnsemble(3, [4, 6], (2,), normalize_output=True).double()
    nn.init.uniform_(network.gains[-1], 1, 2), nn.init.normal_(network.biases[-1])
    x = 10 * torch.randn(3, 50, 4).double()
    output = network(x.flatten(0, 1)).view(3, 50, 2)
    deviation, mean = torch.std_mean(output, 1, correction=0)
    torch.testing.assert_close(mean.flatten(), network.biases[-1])
    torch.testing.assert_close(deviation.flatten(), network.gains[-1], rtol=1e-2, atol=0)
    (weight, bias), (last_weight, last_bias) = network.fold_normalization(x.flatten(0, 1))
    torch.testing.assert_close((x @ weight + bias).relu() @ last_weight + last_bias, output)


def test_noise_follows_the_relu_in_training_mode_only():
    network, x = BatchedMLPEnsemble(1, [4, 6], (1,), noise=0.5), torch.randn(20_000, 4)
    difference = network(x) - network.eval()(x)
    torch.testing.assert_close(difference.std(), 0.5 * network.weights[-1].norm(), rtol=0.03, atol=0)
    assert torch.equal(network(x), network(x))
