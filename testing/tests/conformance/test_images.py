import io

import PIL.Image

from dex_agents_cli_testing.conformance import on_each_harness_then_wire, on_each_wire
from dex_agents_cli_testing.provider import ImageLimits


def picture(machine, name, size, colour):
    path = machine.workspace / name
    PIL.Image.new("RGB", size, colour).save(path)
    return path


@on_each_wire
def test_images_of_users_and_tools_are_shown_and_oversized_ones_shrunk(machine, provider, target):
    attached = picture(machine, "attached.png", (40, 30), "red")
    wide = picture(machine, "wide.png", (9000, 90), "blue")
    provider.script(target.read(wide), "Seen.")

    machine.ask("Look.", "--image", attached)

    first, second = provider.requests[-1].images
    assert first.data == attached.read_bytes()
    shrunk = PIL.Image.open(io.BytesIO(second.data)).convert("RGB")
    assert (shrunk.size, shrunk.getpixel((0, 0))) == ((2000, 20), (0, 0, 255))


@on_each_harness_then_wire
def test_an_image_that_the_provider_refuses_becomes_a_note(machine, provider):
    provider.image_limits = ImageLimits(bytes=10**6, pixels=100, count=10)
    provider.always("In words, then.")
    attached = picture(machine, "large.png", (400, 300), "red")

    first = machine.ask("Look.", "--image", attached)
    later = machine.ask("Never mind.", "--resume", first["sessionId"])

    assert first["text"] == later["text"] == "In words, then."
    assert "large.png cannot be shown" in provider.requests[-1].text
    refusals = provider.take_refusals()
    assert refusals
    assert all("image dimensions" in refusal for refusal in refusals)
