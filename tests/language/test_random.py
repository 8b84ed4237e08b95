import numpy as np
import pytest

from tests.support import apply, apply_each


def words(call, counters, dtype):
    named = {f"c{i}": np.array([value], dtype) for i, value in enumerate(counters)}
    return apply_each([f"{call}[{i}]" for i in range(4)], dtype, **named).ravel().tolist()


def test_philox_gives_the_known_answer_of_its_authors(everywhere):
    """The digits of pi, from Random123's test vectors."""
    state = (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0)
    expected = [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]
    assert words("tl.philox_impl(c0, c1, c2, c3, c4, c5)", state, "u4") == expected
    assert words(f"tl.philox({state[5] << 32 | state[4]}, c0, c1, c2, c3)", state, "u4") == expected


def test_wide_philox_is_numpys(everywhere):
    expected = np.random.Philox(counter=[4, 5, 6, 7], key=2**63 + 9).random_raw(4).tolist()
    assert words(f"tl.philox({2**63 + 9}, c0, c1, c2, c3)", (5, 5, 6, 7), "u8") == expected


def test_uniform_numbers_are_tritons(everywhere):
    found = apply("tl.rand(1, i)", np.empty(2, np.float32), i=np.arange(2, dtype=np.int32))
    np.testing.assert_allclose(found, [0.2195, 0.6560], atol=5e-5)


def test_the_high_half_of_an_offset_is_the_second_counter(everywhere):
    i = np.int64([3, 7 << 32 | 3])
    calls = ["tl.randint(9, i)", "tl.philox(9, i.to(tl.int32), (i >> 32).to(tl.int32), 0, 0)[0]"]
    found, expected = apply_each(calls, "u4", i=i)
    assert found.tolist() == expected.tolist()
    assert found[0] != found[1]


@pytest.mark.large
def test_normal_numbers_are_standard_and_independent(everywhere):
    i = np.arange(20_000, dtype=np.int32)
    streams = apply_each([f"tl.randn4x(7, i)[{k}]" for k in range(4)], "f4", i=i)
    np.testing.assert_allclose(streams.mean(1), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(streams), np.eye(4), atol=0.03)
