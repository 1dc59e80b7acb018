"""Ways in which real exports differ from a clean file. Each changes the content in place."""

import unicodedata

import numpy as np
from coco_files import HEIGHT, WIDTH, encoded, picture
from PIL import ExifTags, Image
from pycocotools import mask as rle

FORMS = {}
WITHOUT_MASKS = {"empty_segmentations"}


def form(function):
    FORMS[function.__name__] = function
    return function


def renumber(coco, change, sections=("images", "categories", "annotations")):
    for section, reference in (("images", "image_id"), ("categories", "category_id")):
        for record in coco["annotations"] if section in sections else ():
            record[reference] = change(record[reference])
    for section in sections:
        for record in coco[section]:
            record["id"] = change(record["id"])


def remove(records, *keys):
    for record in records:
        for key in keys:
            record.pop(key, None)


def replace_images(coco, folder, suffix, change, **options):
    for number, image in enumerate(coco["images"], 1):
        (folder / f"{number}.png").unlink()
        image["file_name"] = f"{number}{suffix}"
        change(picture(number)).save(folder / image["file_name"], **options)


def orientation(value):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = value
    return exif


@form
def ids_from_zero(coco, _):
    renumber(coco, lambda id: id - 1)


@form
def ids_as_words(coco, _):
    renumber(coco, lambda id: f"id-{id}")


@form
def references_as_strings(coco, _):
    for record in coco["annotations"]:
        record.update(image_id=str(record["image_id"]), category_id=str(record["category_id"]))


@form
def no_annotation_ids(coco, _):
    remove(coco["annotations"], "id")


@form
def equal_annotation_ids(coco, _):
    renumber(coco, lambda _: 0, ["annotations"])


@form
def no_image_or_category_ids(coco, _):
    renumber(coco, lambda id: id - 1)
    remove(coco["images"] + coco["categories"], "id")


@form
def no_optional_fields(coco, _):
    del coco["info"]
    remove(coco["annotations"], "area", "iscrowd")
    remove(coco["images"], "width", "height")


@form
def unused_background(coco, _):
    coco["categories"].insert(0, {"id": 0, "name": "_background_", "supercategory": None})


@form
def unused_parent(coco, _):
    for category in coco["categories"]:
        category["supercategory"] = "pets"
    coco["categories"].insert(0, {"id": 0, "name": "pets", "supercategory": "none"})


@form
def one_name_under_two_ids(coco, _):
    coco["categories"].append({"id": 9, "name": "cat"})
    coco["annotations"][3]["category_id"] = 9


@form
def categories_in_another_order(coco, _):
    coco["categories"].reverse()


@form
def padded_names(coco, _):
    coco["categories"][0]["name"] = " cat\0"
    coco["categories"][2]["name"] = unicodedata.normalize("NFD", coco["categories"][2]["name"])


@form
def windows_paths(coco, _):
    for image in coco["images"]:
        image["file_name"] = "C:\\Users\\me\\data\\" + image["file_name"].upper()


@form
def non_ascii_file_names(coco, folder):
    for image in coco["images"]:
        name = f"größe é 猫 {image['file_name']}"
        (folder / image["file_name"]).rename(folder / unicodedata.normalize("NFD", name))
        image["file_name"] = name


@form
def empty_segmentations(coco, _):
    for record, empty in zip(coco["annotations"], ([], None, [[]], "", {}), strict=True):
        record["segmentation"] = empty


@form
def flat_segmentations(coco, _):
    for record in coco["annotations"]:
        record["segmentation"] = record["segmentation"][0]


@form
def polygons_as_points(coco, _):
    for record in coco["annotations"]:
        record["segmentation"] = np.reshape(record["segmentation"], (1, -1, 2)).tolist()


@form
def compressed_rle(coco, _):
    for record in coco["annotations"]:
        counts = encoded(record["bbox"])["counts"].decode()
        record["segmentation"] = {"size": [HEIGHT, WIDTH], "counts": counts}


@form
def uncompressed_rle_and_no_boxes(coco, _):
    for record in coco["annotations"]:
        pixels = rle.decode(encoded(record.pop("bbox"))).ravel("F")
        edges = np.flatnonzero(np.diff(pixels, prepend=0))
        counts = np.diff([0, *edges, len(pixels)]).tolist()
        record["segmentation"] = {"size": [HEIGHT, WIDTH], "counts": counts}


@form
def cvat_brush_masks(coco, folder):
    compressed_rle(coco, folder)
    for record in coco["annotations"]:
        record.update(iscrowd=1, attributes={"occluded": False})


@form
def overhanging_boxes(coco, _):
    coco["annotations"][0].update(bbox=[-9, 4, 39, 20], area=39 * 20)
    coco["annotations"][1].update(bbox=[50, 30, 70, 60], area=70 * 60)


@form
def boxes_drawn_backwards(coco, _):
    x, y, width, height = coco["annotations"][2]["bbox"]
    coco["annotations"][2]["bbox"] = [x + width, y + height, -width, -height]


@form
def numbers_as_text(coco, _):
    for record in coco["annotations"]:
        record.update(bbox=list(map(str, record["bbox"])), area=str(record["area"]), iscrowd="0")
    for image in coco["images"]:
        image.update(width=str(WIDTH), height=float(HEIGHT))


@form
def grey_images(coco, folder):
    replace_images(coco, folder, ".png", lambda image: image.convert("L"))


@form
def rgba_images(coco, folder):
    replace_images(coco, folder, ".png", lambda image: image.convert("RGBA"))


@form
def sixteen_bit_images(coco, folder):
    def widen(image):
        return Image.fromarray(np.array(image)[..., 0].astype(np.uint16) * 257)

    replace_images(coco, folder, ".png", widen)


def turn(image):
    return image.transpose(Image.Transpose.ROTATE_90)


@form
def exif_labelled_upright(coco, folder):
    replace_images(coco, folder, ".jpg", turn, exif=orientation(6), quality=100)


@form
def exif_in_png(coco, folder):
    replace_images(coco, folder, ".png", turn, exif=orientation(6))


@form
def exif_in_webp(coco, folder):
    replace_images(coco, folder, ".webp", turn, exif=orientation(6), lossless=True)


@form
def exif_in_tiff(coco, folder):
    replace_images(coco, folder, ".tif", turn, exif=orientation(6))


@form
def exif_labelled_as_stored(coco, folder):
    replace_images(coco, folder, ".jpg", lambda image: image, exif=orientation(6), quality=100)
    # Upside down: its size cannot tell, so the other images must.
    picture(2).save(folder / "2.jpg", exif=orientation(3), quality=100)
