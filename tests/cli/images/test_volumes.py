"""TIFF stacks and NIfTI, opened again with their own libraries."""

import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

TRUTH = np.ones((6, 20, 30), "u1")
TRUTH[1:4, 2:10, 3:12] = TRUTH[2:5, 12:18, 20:28] = 2
VOLUME = (TRUTH * 500.0 + np.random.default_rng(0).normal(0, 9, TRUTH.shape)).astype("u2")
AFFINE = np.array([[0, -0.5, 0, 9], [2, 0, 0, -7], [0, 0, 3, 1], [0, 0, 0, 1]])
KMEANS = "-k 2 --method kmeans"


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}])
def test_an_imagej_stack_keeps_its_voxel_size(shell, options):
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(4, 5), metadata=metadata, **options)
    facts = shell.json(f"segment a.tif {KMEANS} -o out.tif --overlay over.png --plot p.png")
    with tifffile.TiffFile("out.tif") as out:
        assert_array_equal(out.asarray(), TRUTH)
        assert (out.series[0].axes, out.pages[0].resolution) == ("ZYX", (4, 5))
        assert (out.imagej_metadata["spacing"], out.imagej_metadata["unit"]) == (2, "um")
    assert (facts["unit"], facts["classes"][1]["size"]) == ("µm³", pytest.approx(36))
    assert facts["classes"][1]["objects"] == {
        "count": 2,
        "median_pixels": 180,
        "largest_pixels": 216,
    }


@pytest.mark.parametrize("axes", ["CZYX", "ZCYX"])
def test_an_ome_stack_is_read_by_its_axes(shell, axes):
    noise = np.random.default_rng(1).integers(0, 9999, TRUTH.shape, "u2")
    metadata = {"axes": axes, "Channel": {"Name": ["noise", "DAPI"]}, "PhysicalSizeZUnit": "nm"}
    metadata |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2000}
    tifffile.imwrite("a.ome.tif", np.stack([noise, VOLUME], axes.index("C")), metadata=metadata)
    Path("names.csv").write_text("number,name\n2,nuclëus <&>\n")
    facts = shell.json(f"segment a.ome.tif {KMEANS} --bands dapi --classes names.csv -o results")
    assert facts["classes"][1]["size"] == pytest.approx(180)
    with tifffile.TiffFile("results/a.ome.tif") as out:
        assert_array_equal(out.asarray(), TRUTH)
        pixels = tifffile.xml2dict(out.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == pytest.approx([0.5, 0.5, 2])
    again = shell.json("segment a.ome.tif --bands 2 --labels results/a.ome.tif -o b.tif")
    assert again["classes"][1]["name"] == "nuclëus <&>"


@pytest.mark.parametrize(
    "options", [{"imagej": True, "metadata": {"unit": "um"}}, {"resolutionunit": "centimeter"}]
)
def test_a_flat_image_keeps_its_pixel_size(shell, options):
    count = 4 if "imagej" in options else 40_000
    tifffile.imwrite("a.tif", VOLUME[2], resolution=(count, count), **options)
    facts = shell.json(f"segment a.tif {KMEANS} -o out.tif")
    with tifffile.TiffFile("out.tif") as out:
        assert out.pages[0].resolution == (count, count)
    assert (facts["unit"], facts["classes"][1]["size"]) == ("µm²", 120 / 16)


def test_a_stack_written_slice_by_slice_and_read_in_blocks(shell, small_blocks):
    for plane in VOLUME.repeat(2, axis=2):
        tifffile.imwrite("a.tif", plane, append=True)
    shell.text(f"segment a.tif {KMEANS} -o out.tif --confidence c.tif --overlay over.tif")
    assert_array_equal(tifffile.imread("out.tif"), TRUTH.repeat(2, axis=2))
    assert tifffile.imread("over.tif").shape == (6, 20, 60, 3)
    assert tifffile.imread("c.tif").min() >= 0.5


def test_a_time_series_keeps_its_pixel_size_and_has_no_volume(shell):
    metadata = {"axes": "TYX", "unit": "um"}
    tifffile.imwrite("a.tif", VOLUME, imagej=True, resolution=(4, 4), metadata=metadata)
    assert shell.json(f"segment a.tif {KMEANS} -o out.tif")["unit"] is None
    with tifffile.TiffFile("out.tif") as out:
        assert (out.series[0].axes, out.pages[0].resolution) == ("TYX", (4, 4))


@pytest.mark.parametrize("name", ["p.tif", "p.ome.tif", "p.nii.gz"])
def test_probabilities_have_a_channel_for_each_class(shell, name):
    tifffile.imwrite("a.tif", VOLUME, imagej=True, metadata={"axes": "ZYX"})
    shell.text(f"segment a.tif {KMEANS} -o out.tif --probabilities {name}")
    if "nii" in name:
        shares = nibabel.load(name).get_fdata().T
    else:
        shares = tifffile.imread(name).swapaxes(0, 1)
    assert_array_equal(shares.argmax(axis=0) + 1, TRUTH)
    assert_allclose(shares.sum(axis=0), 1, atol=1e-5)


def test_what_a_volume_cannot_do_is_refused(shell):
    tifffile.imwrite("a.tif", VOLUME, imagej=True, metadata={"axes": "ZYX"})
    assert "a volume" in shell.error("segment a.tif -o out.png")
    assert "flat" in shell.error("segment a.tif -o out.tif --polygons out.gpkg")
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:3000])
    assert "cut short" in shell.error("segment a.tif -o out.tif")
    tifffile.imwrite("a.tif", np.stack([VOLUME] * 2), imagej=True, metadata={"axes": "TZYX"})
    assert "time point" in shell.error("segment a.tif -o out.tif")
    tifffile.imwrite("a.tif", np.zeros((30, 40, 5), "u1"))
    assert "bands from slices" in shell.error("segment a.tif -o out.tif")


def test_nifti_keeps_its_affine_and_takes_labels_in_any_orientation(shell):
    image = nibabel.Nifti1Image(VOLUME.T[..., None] / 7, AFFINE, dtype="i2")
    image.to_filename("a.nii.gz")
    nibabel.as_closest_canonical(nibabel.Nifti1Image(TRUTH.T, AFFINE)).to_filename("marks.nii")
    line = "segment a.nii.gz --labels marks.nii --features colour --relaxation none"
    facts = shell.json(f"{line} -o out.nii.gz --confidence c.nii")
    for name in "out.nii.gz", "c.nii":
        assert_allclose(nibabel.load(name).affine, AFFINE)
        assert nibabel.load(name).header.get_zooms() == (2, 0.5, 3)
    assert_array_equal(nibabel.load("out.nii.gz").dataobj, TRUTH.T)
    assert (facts["unit"], facts["classes"][1]["size"]) == ("mm³", 1080)


def test_the_summary_of_a_volume_counts_voxels_and_names_its_band(shell):
    nibabel.Nifti1Image(VOLUME.T, AFFINE).to_filename("a.nii")
    text = shell.text(f"segment a.nii {KMEANS} -o out.nii")
    assert "median voxels" in text
    assert "pixel" not in text
    assert "band 1" in text


def test_the_fourth_axis_of_nifti_holds_channels(shell):
    nibabel.Nifti1Image(np.stack([VOLUME.T, VOLUME.T // 2], -1), AFFINE).to_filename("a.nii")
    facts = shell.json(f"segment a.nii {KMEANS} -o out.tif")
    assert_allclose(facts["classes"][1]["means"], [1000, 500], atol=3)
    assert_array_equal(tifffile.imread("out.tif"), TRUTH)
    Path("a.nii").write_bytes(Path("a.nii").read_bytes()[:-100])
    assert "cut short" in shell.error(f"segment a.nii {KMEANS} -o b.nii")


@pytest.mark.parametrize(
    ("library", "extra", "name"),
    [("tifffile", "microscopy", "a.tif"), ("nibabel", "nifti", "a.nii")],
)
def test_a_missing_extra_is_named(shell, monkeypatch, library, extra, name):
    tifffile.imwrite("a.tif", VOLUME)
    nibabel.Nifti1Image(VOLUME, AFFINE).to_filename("a.nii")
    monkeypatch.setitem(sys.modules, library, None)
    assert f".[{extra}]" in shell.error(f"segment {name} -o out.tif")
