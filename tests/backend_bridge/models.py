"""Small models of six kinds. Each makes its own batch, and returns its loss."""

import torch
import torch.nn.functional as F
from torch import nn


class Translator(nn.Module):
    """An encoder and a decoder, with padding, tied weights and smoothed labels."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(50, 32, padding_idx=0)
        self.core = nn.Transformer(32, 4, 1, 1, 48, dropout=0, batch_first=True)

    def batch(self):
        source = torch.randint(1, 50, (3, 17))
        source[0, 11:] = 0
        return source, torch.randint(1, 50, (3, 14))

    def forward(self, source, target):
        future = torch.ones(13, 13, dtype=torch.bool, device=source.device).triu(1)
        padding = {"src_key_padding_mask": source == 0, "memory_key_padding_mask": source == 0}
        states = self.core(
            self.words(source), self.words(target[:, :-1]), tgt_mask=future, **padding
        )
        scores = states @ self.words.weight.T
        return F.cross_entropy(scores.transpose(1, 2), target[:, 1:], label_smoothing=0.1)


class Recogniser(nn.Module):
    """Speech: strided and depthwise convolutions over a waveform, a GRU, and the CTC loss."""

    def __init__(self):
        super().__init__()
        depthwise = nn.utils.parametrizations.weight_norm(nn.Conv1d(12, 12, 7, 1, 3, groups=12))
        self.features = nn.Sequential(
            *(nn.Conv1d(1, 12, 10, 5), nn.GroupNorm(12, 12), nn.GELU()),
            *(nn.Conv1d(12, 24, 3, 2), nn.GLU(1), depthwise, nn.AvgPool1d(4)),
        )
        self.memory, self.letters = nn.GRU(12, 10, bidirectional=True), nn.Linear(20, 9)

    def batch(self):
        return torch.randn(2, 1, 600), torch.randint(1, 9, (2, 5))

    def forward(self, sound, letters):
        scores = self.letters(self.memory(self.features(sound).permute(2, 0, 1))[0])
        return F.ctc_loss(scores.log_softmax(2), letters, [len(scores), 11], [5, 3])


class VisionTransformer(nn.Module):
    """With positions that are interpolated to the image's size."""

    def __init__(self):
        super().__init__()
        self.patches, self.head = nn.Conv2d(3, 32, 4, 4), nn.Linear(32, 10)
        self.token, self.places = (nn.Parameter(torch.randn(1, 32, *x)) for x in ([1], [3, 3]))
        options = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.layer = nn.TransformerEncoderLayer(32, 4, 48, dropout=0, **options)

    def batch(self):
        return torch.randn(3, 3, 16, 16), torch.randint(10, (3,))

    def forward(self, images, labels):
        patches = self.patches(images) + F.interpolate(self.places, (4, 4), mode="bicubic")
        tokens = torch.cat([self.token.expand(len(images), -1, -1), patches.flatten(2)], 2)
        return F.cross_entropy(self.head(self.layer(tokens.mT)[:, 0]), labels)


class Tagger(nn.Module):
    """A two-layer LSTM over packed sentences."""

    def __init__(self):
        super().__init__()
        self.words, self.tags = nn.Embedding(30, 8), nn.Linear(24, 5)
        self.memory = nn.LSTM(8, 12, 2, batch_first=True, bidirectional=True)

    def batch(self):
        return torch.randint(30, (3, 6)), torch.rand(3, 6, 5)

    def forward(self, words, tags):
        packed = nn.utils.rnn.pack_padded_sequence(self.words(words), [4, 6, 2], True, False)
        states, _ = nn.utils.rnn.pad_packed_sequence(self.memory(packed)[0], True)
        return F.binary_cross_entropy_with_logits(self.tags(states), tags)


class Autoencoder(nn.Module):
    """A variational one, with transposed convolutions and upsampling."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 8, 3, 1, 1, padding_mode="reflect"),
            *(
                nn.InstanceNorm2d(8, affine=True),
                nn.Mish(),
                nn.AdaptiveMaxPool2d(4),
                nn.Conv2d(8, 8, 1),
            ),
        )
        self.decoder = nn.Sequential(
            *(nn.ConvTranspose2d(4, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.SiLU(), nn.PixelShuffle(2)),
            *(nn.Upsample(14, mode="bilinear"), nn.Conv2d(2, 1, 3, 1, 1), nn.Sigmoid()),
        )

    def batch(self):
        return torch.rand(4, 1, 14, 14), torch.randn(4, 4, 4, 4)

    def forward(self, images, noise):
        mean, spread = self.encoder(images).chunk(2, 1)
        code = torch.distributions.Normal(mean, F.softplus(spread))
        surprise = torch.distributions.kl_divergence(code, type(code)(mean * 0, mean * 0 + 1))
        return (
            F.binary_cross_entropy(self.decoder(mean + code.scale * noise), images)
            + surprise.mean()
        )


class Agent(nn.Module):
    """An actor and a critic, under PPO's clipped objective."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 5))

    def batch(self):
        return torch.randn(40, 6), torch.randint(4, (40,)), torch.randn(40), -torch.rand(40) - 1

    def forward(self, states, actions, rewards, old_log_chances):
        scores, values = self.body(states).split(4, 1)
        policy, returns = (
            torch.distributions.Categorical(logits=scores),
            rewards.flip(0).cumsum(0).flip(0),
        )
        gains = returns - values.detach()[:, 0]
        gains = (gains - gains.mean()) / gains.std()
        ratio = (policy.log_prob(actions) - old_log_chances).exp()
        objective = (
            torch.min(ratio * gains, ratio.clamp(0.8, 1.2) * gains) + 0.01 * policy.entropy()
        )
        return F.smooth_l1_loss(values[:, 0], returns) - objective.mean()


MODELS = [Translator, Recogniser, VisionTransformer, Tagger, Autoencoder, Agent]
