"""Which transform nodes count between which inputs. Every rule about parent transforms is here.

A volume's *frame* is its own coordinates, straightened by its acquisition transform if it has one. A job
sees the fixed and the moving frame, and the mapping from the one through the world to the other.
"""

import slicer

from ..results.errors import InputError
from .nodes import ROLE, Node
from .routes import Route

Chain = list[Node]
"""Transform nodes, innermost first."""


def chain_from(transform: Node) -> Chain:
    """``transform`` and its ancestors; nothing for None."""
    return [transform, *parents(transform)] if transform else []


def parents(node: Node) -> Chain:
    return chain_from(node.GetParentTransformNode())


def placement(volume: Node) -> Chain:
    """What puts a volume's frame into the world."""
    links = parents(volume)
    return links[1:] if links and _is_acquisition(links[0], volume) else links


def frame_node(volume: Node) -> Node:
    """The parent for a node that is given in the volume's frame; None for the world."""
    return next(iter(placement(volume)), None)


def into_frame(node: Node, volume: Node) -> Route:
    """From a node's own coordinates to a volume's frame, as both lie in the world."""
    return Route.between(parents(node), placement(volume))


def registered_volumes(transform: Node) -> tuple[Node, Node]:
    """The fixed and moving volume that a registration module noted on its output, or None for each."""
    roles = transform.GetFixedNodeReferenceRole(), transform.GetMovingNodeReferenceRole()
    # A reused output node collects references, and the newest is last.
    last = [max(transform.GetNumberOfNodeReferences(role) - 1, 0) for role in roles]
    fixed, moving = map(transform.GetNthNodeReference, roles, last)
    return fixed, moving


def alignment(fixed: Node, moving: Node, transform: Node) -> Route:
    """From the fixed frame to the moving frame, with ``transform`` (or None) counted exactly once."""
    start, end = placement(fixed), placement(moving)
    if transform is None:
        return Route.between(start, end)
    if transform in parents(fixed):
        raise InputError(
            f"The fixed volume '{fixed.GetName()}' sits under '{transform.GetName()}', so the direction to "
            "assess is ambiguous; take it out of that transform, or assess the current alignment."
        )
    if transform in end:
        return Route.between(start, end)
    extra = extra_links(moving, transform)
    # Registration modules ignore parents, and a deformation is far more likely a rival than a placement.
    noted = registered_volumes(transform)[1] == moving
    if rival := next((link for link in extra if noted or not link.IsLinear()), None):
        raise InputError(
            f"The moving volume '{moving.GetName()}' sits under '{rival.GetName()}', and it is ambiguous "
            f"whether '{transform.GetName()}' adds to that or replaces it; nest the two transforms, or put "
            f"the volume under '{transform.GetName()}'."
        )
    return Route.between(start, extra + chain_from(transform))


def extra_links(moving: Node, transform: Node) -> Chain:
    """The moving volume's parents that count beneath a chosen transform under which it does not sit."""
    if transform in [None, *placement(moving)] or _maps_into_frame(transform, moving):
        return []
    return _without(placement(moving), chain_from(transform))


def into_moving_frame(node: Node, fixed: Node, moving: Node, transform: Node) -> Route:
    """From the coordinates of labels, a dose or points to the moving frame.

    It makes no difference whether the node, the moving volume or both sit under the assessed transform.
    """
    assessed = chain_from(transform)
    start, end = _without(parents(node), assessed), _without(placement(moving), assessed)
    own_registration = _maps_into_frame(transform, moving)
    if own_registration and transform in parents(node) and transform not in parents(moving):
        return Route.between(start, [])
    if transform is None or own_registration:
        # Without a chosen transform, the moving volume's outermost parent may be the registration.
        for link in _without(end, parents(fixed))[-1:]:
            if link not in start:
                raise _unshared(moving, node, link)
    for link in _without(start, parents(moving)):
        if (own_registration or not link.IsLinear()) and not _is_acquisition(link, node):
            raise _unshared(node, moving, link)
    # Markups are placed by clicking on the volume as it is shown, so theirs may be either coordinates.
    if node.IsA("vtkMRMLMarkupsNode") and transform in _without(parents(moving), parents(node)):
        raise _unshared(moving, node, transform)
    return Route.between(start, end)


def _unshared(under: Node, other: Node, link: Node) -> InputError:
    return InputError(
        f"'{under.GetName()}' sits under '{link.GetName()}' but '{other.GetName()}' does not, so it is "
        "ambiguous how they lie to each other; put both under the same transforms."
    )


def _without(links: Chain, others: Chain) -> Chain:
    return [link for link in links if link not in others]


def _maps_into_frame(transform: Node, moving: Node) -> bool:
    """Our own registrations end in the moving frame, so they replace the moving volume's parents."""
    return bool(transform and transform.GetAttribute(ROLE) and registered_volumes(transform)[1] == moving)


def _is_acquisition(link: Node, volume: Node) -> bool:
    """The DICOM importer corrects tilted or uneven slices with one vector at each corner of each slice."""
    field = link.GetTransformToParent()
    image = volume.GetImageData() if volume.IsA("vtkMRMLVolumeNode") else None
    if image is None or not isinstance(field, slicer.vtkOrientedGridTransform):
        return False
    field.Update()
    vectors = field.GetDisplacementGrid()
    return vectors is not None and vectors.GetDimensions() == (2, 2, image.GetDimensions()[2])
