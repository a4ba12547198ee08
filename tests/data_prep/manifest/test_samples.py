import pytest

from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from tests.data_prep.making import HEADS, settings_for


def read(folder, text, for_prediction=False, **options):
    """Every file that the first column names exists, unless it is called gone."""
    for line in text.splitlines()[1:]:
        file = folder / line.replace(";", ",").split(",")[0].replace("\\", "/")
        if "gone" not in file.name:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
    (folder / "cohort.csv").write_text(text, encoding="utf-8")
    return read_manifest(settings_for(folder, **options), for_prediction=for_prediction)


def test_row_order_header_spelling_and_current_folder_change_nothing(tmp_path, monkeypatch):
    rows = ["x/t1.nii,007,Polyp", "y é/t1.nii,07,polyp ", "z.nii.gz,7,None", "w.nii,8,NA"]
    clean = read(tmp_path / "one", "\n".join(["path,patient,label", *rows]), positive=None)
    monkeypatch.chdir(tmp_path / "one" / "x")
    text = "\n".join([" Path,PATIENT ,Label", *reversed(rows)]).replace("/", "\\")
    assert read(tmp_path / "two", text, positive=None).samples.equals(clean.samples)
    assert clean.classes == ["NA", "None", "polyp"]
    assert clean.samples.to_numpy().tolist() == [
        ["w", "8", "NA"],
        ["x/t1", "007", "polyp"],
        ["y é/t1", "07", "polyp"],
        ["z", "7", "None"],
    ]


def test_one_error_lists_every_fault_with_its_row(tmp_path):
    text = "path,patient,label,region\ngone.nii,1,a,left\nb.nii,2,,left\nc.nii,3,b,middle\nd.txt,,b,Left\n"
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text, **HEADS)
    for fault in (
        "2: 'gone.nii' does not",
        "3: the label is",
        "4: the region 'middle'",
        "5: 'd.txt'",
        "5: the patient",
    ):
        assert f"row {fault}" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("path,label\na.nii,a\nb.nii,b", {}, "one_row_per_patient"),
        ("path,patient,label\na.png,1,a\n./a.png,2,a\nb.png,3,b", {}, "rows 2, 3.*more than one patient"),
        ("path,patient,label\na.png,1,a\na.png,1,b", {}, "rows 2, 3.*more than one label"),
        ("path,patient,label,fold\na.png,1,a,0\na.png,1,a,1\nb.png,3,b,0", {}, "more than one fold"),
        ("path,patient,label\na.nii,1,a\na.nii,1,a\nb.nii,3,b", {}, "listed more than once"),
        ("path,patient,label,region\na.nii,1,a,left\na.nii,2,b,right", HEADS, "more than one patient"),
        ("path,patient,label\na.nii,1,a\nb.nii,2,b", HEADS, "no region column"),
        ("path,patient,label\na.nii,P1,a\nb.nii,p1,b", {}, "may be one person"),
        ("path,patient,label,sample\na.nii,1,a,s\nb.nii,2,b,s", {}, "share the id 's'"),
        ("path,patient,label\na.nii,1,a\nb.png,2,b\nc.png,3,b", {}, "row 2.*takes images only"),
        ("path,patient,label\na.nii,1,a\nb.nii,2,b", {"positive": None}, "not set.*'a' or 'b'"),
        ("path,patient,label\na.nii,1,a\nb.nii,2,b", {"positive": "c"}, "is 'c'.*'a' or 'b'"),
        ("path,patient,label\na.nii,1,a\nb.nii,2,A", {}, "at least two classes"),
        ("path,patient,label\na.nii,1,a\nb.nii,2,b", {"exclude": ["c"]}, "`exclude` names 'c'"),
        ("path,patient,label,sample\na.nii,1,a,2\nb.nii,2,b,3", {"exclude": ["2"]}, "a sample of patient '1'"),
        ("path,patient,label\na.nii,1,a\nb.nii,2,b", {"columns": {"patient": "PatID"}}, "'PatID'.*no such column"),
        ("path,patient,label,x,y\na.png,1,a,3,\nb.png,2,b,,", {}, "row 2: x, y must all be numbers"),
        ("path,patient,label,mask\na.png,1,a,m.png\nb.png,2,b,", {}, "row 2: the mask 'm.png' does not exist"),
        ("path,patient,label,x,y\na.nii,1,a,3,4\nb.nii,2,b,,", {}, "row 2: x, y, z must all be numbers"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, **options)


def test_rows_of_one_image_are_its_lesions(tmp_path):
    text = "path;PatID;label;x;y;site\na.png;1;a;1,5;2;n\na.png;1;A;3;4,25;n\nb.png;2;b;;;s"
    manifest = read(tmp_path, text, columns={"patient": "patid"}, positive="A ")
    assert list(manifest.samples.columns) == ["sample", "patient", "label", "site"]
    assert [[mark.point for mark in source.marks] for source in manifest.sources] == [[(1.5, 2), (3, 4.25)], []]
    assert (manifest.positive, manifest.kind) == ("a", "image")


@pytest.mark.parametrize("text", ["path,label,region\n{}\n{}", "path,label,region,sample\n{},l\n{},r"])
def test_the_regions_of_a_head_are_one_patient_even_without_a_patient_column(tmp_path, text):
    manifest = read(tmp_path, text.format("h.nii,a,left", "h.nii,b,Right"), one_row_per_patient=True, **HEADS)
    assert manifest.samples["region"].tolist() == ["left", "right"]
    assert manifest.samples["patient"].nunique() == 1


@pytest.mark.parametrize(("entry", "left"), [("gone_left", 3), ("gone", 2), ("P2", 2), ("gone.nii", 2)])
def test_exclude_takes_a_sample_a_scan_a_patient_or_a_path(tmp_path, entry, left):
    text = "path,patient,label,region\nh.nii,1,a,left\nh.nii,1,b,right\ngone.nii,P2,a,left\ni.nii,3,a,left"
    if left == 2:
        text = text.replace("i.nii,3,a,left", "gone.nii,P2,a,right")
    assert len(read(tmp_path, text, exclude=[entry], **HEADS).samples) == left


def test_prediction_needs_paths_alone_and_gives_every_region(tmp_path):
    manifest = read(tmp_path, "path\nh.nii", for_prediction=True, positive=None, **HEADS)
    assert manifest.samples.to_dict("list") == {"sample": ["h_left", "h_right"], "region": ["left", "right"]}
