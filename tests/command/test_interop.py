"""Python's safetensors and h5py read what allsync writes, and allsync reads what they write."""

import json
import pathlib

import h5py
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import InAFolder


def sample(seed):
    random = np.random.default_rng(seed)
    tensors = {f"all/{kind}": random.uniform(0, 100, (3, 5)).astype(kind)
               for kind in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split()}
    return tensors | {"mask": random.random(9) < 0.7, "scalar": np.array(seed, "f4"), "empty": np.zeros((0, 2), "f4"),
                      "décodeur \"权重\"": random.normal(size=(3, 310, 400)).astype("f4")}


def mean_of(samples):
    def one(stack):
        return stack.all(0) if stack.dtype == bool else (stack.astype("f8").sum(0) / len(stack)).astype(stack.dtype)
    return {name: one(np.stack([tensors[name] for tensors in samples])) for name in samples[0]}


def write_hdf5(path, tensors, **options):
    with h5py.File(path, "w") as file:
        for name, value in tensors.items():
            file.create_dataset(name, data=value, **(options if value.ndim and value.size else {}))


def read_hdf5(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None)
    return found


class Interop(InAFolder):
    def check_equal(self, found, expected):
        self.assertEqual(found.keys(), expected.keys())
        for name, value in expected.items():
            np.testing.assert_array_equal(found[name], value, err_msg=name, strict=True)

    def test_each_format_converts_to_each(self):
        tensors = sample(0)
        save_file(tensors, "in.safetensors", {"format": "pt", "note": "é\n"})
        write_hdf5("plain.h5", tensors)
        write_hdf5("tiled.h5", tensors, compression="gzip", compression_opts=1, shuffle=True, fletcher32=True)
        for source in ["plain.h5", "tiled.h5", "in.safetensors"]:
            self.allsync("convert", source, "out.safetensors")
            self.check_equal(load_file("out.safetensors"), tensors)
            for level in [0, 2]:
                self.allsync("convert", source, "out.h5", "--compression", level)
                self.check_equal(read_hdf5("out.h5"), tensors)
        with h5py.File("out.h5") as file:
            self.assertEqual(dict(file.attrs), {"format": "pt", "note": "é\n"})
            dataset = file["all/f4"]
            self.assertEqual((dataset.compression, dataset.compression_opts, dataset.shuffle), ("gzip", 2, True))
        self.allsync("convert", "out.h5", "shards", "--shard-size", "1kB")
        index = json.loads(pathlib.Path("shards/model.safetensors.index.json").read_text(encoding="utf-8"))
        self.assertEqual(index["metadata"]["total_size"], sum(value.nbytes for value in tensors.values()))
        self.assertEqual(len(set(index["weight_map"].values())), 3)
        self.check_equal({name: load_file(f"shards/{part}")[name] for name, part in index["weight_map"].items()}, tensors)

    def test_any_chunks_are_read_and_written(self):
        random = np.random.default_rng(1)
        for seed in range(2):
            shapes = np.random.default_rng(2)
            with h5py.File(f"{seed}.h5", "w") as file:
                for index in range(30):
                    shape = shapes.integers(1, [60, 90, 130] if index < 4 else [9, 9, 9])[index % 3 * (index >= 4):]
                    chunks = tuple(random.integers(shape // 4 + 1, shape + 4))
                    made = file.create_dataset(str(index), shape, "f4", maxshape=[None] * len(shape), chunks=chunks,
                                               compression=1, shuffle=index % 2 == 0, fillvalue=7)
                    rows = shape[0] // (2 if index % 5 == 0 else 1)  # the other chunks are never written
                    made[:rows] = random.normal(size=shape)[:rows]
        self.allsync("average", "-o", "mean.h5", "0.h5", "1.h5")
        self.check_equal(read_hdf5("mean.h5"), mean_of([read_hdf5("0.h5"), read_hdf5("1.h5")]))
        with h5py.File("0.h5") as file:
            chunk = file["1"].id.get_chunk_info(0)
        with open("0.h5", "r+b") as file:
            file.seek(chunk.byte_offset + chunk.size // 2)
            file.write(b"spoilt")
        self.refused("convert 0.h5 out.safetensors", "0.h5", '"1"')

    def test_unwritten_data_without_a_fill_is_zero(self):
        with h5py.File("gaps.h5", "w") as file:
            file["a"] = np.full(100, 5.0)  # what a reader's buffer holds by then
            for name, chunks in [("b", (10,)), ("c", None)]:
                file.create_dataset(name, (100,), "f8", chunks=chunks, fill_time="never")
            file["b"][:10] = 3
        self.allsync("convert", "gaps.h5", "out.safetensors")
        self.check_equal(load_file("out.safetensors"), {"a": np.full(100, 5.0), "b": 3.0 * (np.arange(100) < 10), "c": np.zeros(100)})

    def test_a_lossy_filter_does_not_round_the_result(self):
        for seed in range(2):
            write_hdf5(f"{seed}.h5", {"w": np.arange(4.0) * seed}, scaleoffset=0, compression=1)
        self.allsync("average", "-o", "mean.h5", "0.h5", "1.h5")
        with h5py.File("mean.h5") as file:
            self.assertEqual((list(file["w"]), file["w"].compression_opts), ([0, 0.5, 1, 1.5], 1))

    def test_an_average_is_numpys(self):
        samples = [sample(seed) for seed in range(3)]
        save_file(samples[0], "0.safetensors", {"format": "pt"})
        write_hdf5("1.h5", {name: value.astype(value.dtype.newbyteorder(">")) for name, value in samples[1].items()})
        write_hdf5("2.h5", samples[2], compression="gzip", compression_opts=1)
        self.assertIn("  all/i8\n", self.allsync("average", "-o", "mean.safetensors", "0.safetensors", "1.h5", "2.h5"))
        self.check_equal(load_file("mean.safetensors"), mean_of(samples))
        with safe_open("mean.safetensors", "numpy") as file:
            self.assertEqual(file.metadata(), {"format": "pt"})

    def test_float64_rounds_to_float16_as_in_numpy(self):
        halves = np.arange(0x7BFF, dtype="u2").view("f2").astype("f8")
        ties = (halves[1:] + halves[:-1]) / 2
        values = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9), [np.inf, np.nan]])
        save_file({"x": values}, "x.safetensors")
        self.allsync("convert", "x.safetensors", "--in-place", "--type", "f16")
        self.check_equal(load_file("x.safetensors"), {"x": values.astype("f2")})
        save_file({"x": np.array([1.5, -3e38, 1.00390626])}, "x.safetensors")
        self.allsync("convert", "x.safetensors", "x.h5", "--type", "bf16")
        np.testing.assert_allclose(read_hdf5("x.h5")["x"].astype("f8"), [1.5, -3e38, 1.0078125], rtol=2e-3)

    def test_an_average_keeps_the_first_files_structure(self):
        for seed in [1, 3]:
            with h5py.File(f"{seed}.h5", "w", track_order=True, userblock_size=512) as file:
                file.attrs.update({"step": seed, "layers": ["b", "a"], "large": np.arange(20000), "none": h5py.Empty("f4")})
                file.create_dataset("z", data=[seed, 2.0], maxshape=(None,)).attrs["unit"] = np.bytes_("m")
                file.create_group("empty").attrs["seed"] = [seed]
                file["complex"] = np.array([seed * 1j])
                file["config"] = "text"
                file["records"] = np.array([(1, b"ab")], "i4,S2")
                file["null"] = h5py.Empty("f4")
                file["hard"] = file["z"]
                file["soft"] = h5py.SoftLink("/z")
                file["keras"] = (np.array([seed], "f4").view("u4") >> 16).astype("u2").view("V2")
                file["keras"].attrs["dtype"] = "bfloat16"
        with open("1.h5", "r+b") as file:
            file.write(b"MATLAB 7.3")
        self.assertIn("  config\n", self.allsync("average", "-o", "1.h5", "1.h5", "3.h5"))
        self.assertEqual(pathlib.Path("1.h5").read_bytes()[:512], b"MATLAB 7.3".ljust(512, b"\0"))
        with h5py.File("1.h5") as file:
            self.assertEqual(list(file), ["z", "empty", "complex", "config", "records", "null", "hard", "keras", "soft"])
            self.assertEqual((file.attrs["step"], list(file.attrs["layers"]), len(file.attrs["large"])), (1, ["b", "a"], 20000))
            self.assertEqual((list(file["z"]), file["z"].maxshape, file["z"].attrs["unit"]), ([2, 2], (None,), b"m"))
            self.assertEqual((list(file["empty"].attrs["seed"]), file["complex"][0], file["config"][()]), ([1], 2j, b"text"))
            self.assertEqual((file["hard"], file.get("soft", getlink=True).path), (file["z"], "/z"))
            self.assertEqual((file["keras"][0].tobytes(), file["keras"].attrs["dtype"]), (b"\x00\x40", "bfloat16"))
            self.assertEqual((file["records"][0][1], file["null"].shape), (b"ab", None))
        with h5py.File("3.h5", "a") as file:
            file["config"][()] = "next"
        self.refused("average -o out.h5 1.h5 3.h5", '"config"', "3.h5", "cannot be averaged")

    def test_what_cannot_be_carried_over_is_named(self):
        def make(name, fill):
            with h5py.File(name, "w") as file:
                fill(file)
        for seed in [1, 2]:
            write_hdf5(f"opaque{seed}.h5", {"w": np.array([seed], "u2").view("V2")})
        self.refused("average -o out.h5 opaque1.h5 opaque2.h5", '"w"', "opaque")
        self.refused("convert opaque1.h5 out.safetensors", '"w"', "cannot hold")
        write_hdf5("lzf.h5", {"w": np.zeros(1000)}, compression="lzf")
        self.refused("convert lzf.h5 out.safetensors", '"w"', "lzf", "gzip")
        write_hdf5("words.h5", {"w": np.array(["a"] * 1000, h5py.string_dtype())}, compression="lzf")
        self.refused("inspect words.h5", '"w"', "lzf", "gzip")
        make("dangling.h5", lambda file: file.update(w=h5py.SoftLink("/gone")))
        self.refused("inspect dangling.h5", '"w"', "link to nothing")
        make("link.h5", lambda file: file.update(w=h5py.ExternalLink("lzf.h5", "w")))
        self.refused("inspect link.h5", '"w"', "another file")
        make("loop.h5", lambda file: file.create_group("g").update(up=file["/"]))
        self.refused("inspect loop.h5", '"g/up"', "lies in")
        make("noted.h5", lambda file: file.create_dataset("w", data=[1.0]).attrs.update(unit="m"))
        self.assertIn("  w@unit\n", self.allsync("convert", "noted.h5", "out.safetensors"))
        make("bytes.h5", lambda file: file.attrs.update(blob=np.bytes_(b"a\0b"), latin=np.bytes_(b"\xe9"), padded=np.array(b"a", "S4")))
        self.assertIn("  @blob\n  @latin\n", self.allsync("convert", "bytes.h5", "out.safetensors"))
        with safe_open("out.safetensors", "numpy") as file:
            self.assertEqual(file.metadata(), {"padded": "a"})
