import random
import threading
import time
from itertools import chain, repeat

import pytest
from PIL import Image

from fsdet.data import imagery, photos
from fsdet.data.remembering import remembering
from fsdet.errors import UserError
from fsdet.inference import predictor
from fsdet.inference.reading_ahead import AHEAD, read_ahead
from tests.inference.blobs import Blobs, blob_detector, boxes_of, paint


@pytest.mark.parametrize("seed", range(5))
def test_items_come_in_order_and_never_far_ahead(seed):
    draw, made = random.Random(seed), []

    def slowly(items):
        for item in items:
            time.sleep(draw.random() / 1000)
            made.append(item)
            yield item

    lists = [[(i, j) for j in range(draw.choice([0, 1, 1, 2, 20]))] for i in range(20)]
    taken = []
    for item in read_ahead(chain.from_iterable(repeat(slowly(one), len(one)) for one in lists)):
        taken.append(item)
        assert len(made) <= len(taken) + AHEAD
    assert taken == list(chain.from_iterable(lists))


@pytest.fixture
def images(tmp_path):
    for number in range(4):
        Image.fromarray(paint(90, 90, [(number, 5, 40, 20)])).save(tmp_path / f"{number}.png")
    return sorted(tmp_path.iterdir())


def test_the_last_image_is_opened_while_the_network_has_the_first(images, monkeypatch):
    opened, open_image = threading.Event(), predictor.open_image

    def spy(image, *rest):
        if image == images[-1]:
            opened.set()
        return open_image(image, *rest)

    def network(pixels, floor):
        assert opened.wait(10)
        return Blobs()(pixels, floor)

    monkeypatch.setattr(predictor, "open_image", spy)
    detector = blob_detector(network)
    results = detector.run(list(map(detector.plan, images)))
    assert list(map(boxes_of, results)) == [[(number, 5, 40, 20)] for number in range(4)]


def test_large_images_are_decoded_one_at_a_time(images, monkeypatch):
    alone = threading.Lock()

    def read_photo(path):
        assert alone.acquire(blocking=False)
        time.sleep(0.02)
        alone.release()
        return photos.read_photo(path)

    monkeypatch.setattr(imagery, "read_photo", read_photo)
    monkeypatch.setattr(imagery, "LARGE_PIXELS", 80 * 80)
    monkeypatch.setattr(imagery, "has_driver", lambda _: False)
    detector = blob_detector(Blobs())
    assert len(list(detector.run(list(map(detector.plan, images))))) == 4


def test_a_damaged_image_stops_the_run_in_its_turn_and_leaves_no_thread(images):
    images[2].write_bytes(images[2].read_bytes()[:80])
    detector, threads = blob_detector(), set(threading.enumerate())
    results = detector.run(list(map(detector.plan, images)))
    assert len(next(results)) == len(next(results)) == 1
    with pytest.raises(UserError, match=r"2\.png is not a readable image"):
        next(results)
    assert not [thread for thread in set(threading.enumerate()) - threads if not thread.daemon]


def test_a_header_is_remembered_for_one_job_only(images):
    with remembering():
        assert photos.read_header(images[0]) is photos.read_header(images[0])
    Image.fromarray(paint(30, 20)).save(images[0])
    assert photos.read_header(images[0])[:2] == (30, 20)
